"""Requests as the kernel sends them."""

import struct


def kernel_request(operation, inode, body):
    return struct.pack("<IIQQ16x", 40 + len(body), operation, 7, inode) + body

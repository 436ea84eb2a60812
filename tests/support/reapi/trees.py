"""Merkle trees written out by the tests, so that they can be wrong."""

import uuid

from spawnfs.base.reapi import pb
from spawnfs.base.reapi.digests import digest_field, digest_of


class Blobs(dict):
    def add(self, data):
        data = data if isinstance(data, bytes) else data.SerializeToString()
        self[digest_of(data)] = data
        return digest_field(digest_of(data))

    def tree(self, entries, properties=None):
        """Bytes are a file, text is a link and a dictionary is a directory.

        A tuple is one of those, and its node properties.
        """
        directory = pb.Directory(node_properties=properties)
        for name, given in entries.items():
            entry, own = given if isinstance(given, tuple) else (given, None)
            if isinstance(entry, bytes):
                directory.files.add(name=name, digest=self.add(entry), node_properties=own)
            elif isinstance(entry, str):
                directory.symlinks.add(name=name, target=entry, node_properties=own)
            else:
                directory.directories.add(name=name, digest=self.tree(entry, own))
        return self.add(directory)

    def action(self, script, inputs=None, fields=None, **command):
        """The Action that runs a shell script. It is not added."""
        command = pb.Command(
            arguments=["/bin/sh", "-ec", script],
            environment_variables=[{"name": "PATH", "value": "/usr/bin:/bin"}],
            **command,
        )
        root = self.tree(inputs or {})
        return pb.Action(command_digest=self.add(command), input_root_digest=root, **fields or {})


def unique():
    return str(uuid.uuid4()).encode()

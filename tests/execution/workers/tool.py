"""A worker for tests, in either encoding. Each request is one line of shell, run in its directory.

Its protocol buffers are written out here, so that they do not depend on spawnfs's declarations.
The script finds the worker in $WORKER, the request in $REQUEST, and the worker's own standard
output and error at descriptors $OUT and $ERR.
"""

import base64
import json
import os
import select
import signal
import subprocess
import sys
import threading

JSON = "--json" in sys.argv
OUT, ERR = os.dup(1), os.dup(2)
running, ballast, writing = {}, [], threading.Lock()


def varint(number):
    number &= (1 << 64) - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def take_varint(source):
    number = shift = 0
    for byte in source:
        number, shift = number | (byte & 127) << shift, shift + 7
        if byte < 128:
            return number
    return None


def fields(data):
    source, found = iter(data), {}
    while (tag := take_varint(source)) is not None:
        value = take_varint(source)
        if tag & 7 == 2:
            value = bytes(next(source) for _ in range(value))
        found.setdefault(tag >> 3, []).append(value)
    return found


def requests():
    stdin = sys.stdin.buffer
    for line in stdin if JSON else ():
        request = json.loads(line)
        inputs = request.get("inputs", ())
        request["inputs"] = {i["path"]: base64.b64decode(i["digest"]).decode() for i in inputs}
        yield request
    while (size := take_varint(data[0] for data in iter(lambda: stdin.read(1), b""))) is not None:
        found = fields(stdin.read(size))
        inputs = map(fields, found.get(2, ()))
        yield {
            "arguments": [os.fsdecode(each) for each in found.get(1, ())],
            "inputs": {os.fsdecode(each[1][0]): each[2][0].decode() for each in inputs},
            "requestId": found.get(3, [0])[0],
            "cancel": found.get(4, [0])[0],
            "sandboxDir": found.get(6, [b""])[0].decode(),
        }


def respond(number, code, output, cancelled):
    if JSON:
        response = {"exitCode": code, "output": output.decode(), "requestId": number}
        data = json.dumps({**response, "wasCancelled": cancelled}, indent=1).encode()
    else:
        body = b"\x08" + varint(code) if code else b""
        body += b"\x12" + varint(len(output)) + output if output else b""
        body += (b"\x18" + varint(number) if number else b"") + b"\x20\x01" * cancelled
        data = varint(len(body)) + body
    with writing:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


def finish(number, process):
    output = process.communicate()[0]
    del running[number]
    respond(number, process.returncode, output, process.returncode == -signal.SIGKILL)


def handle(request):
    number, script = request.get("requestId", 0), [*request.get("arguments", ()), ""][0]
    if request.get("cancel"):
        if number in running and "--deaf" not in sys.argv:
            os.killpg(running[number].pid, signal.SIGKILL)
    elif script.startswith("!grow"):
        ballast.append(b"x" * (int(script.split()[1]) << 20))
        respond(number, 0, b"", False)
    elif script.startswith("!code"):
        respond(number, int(script.split()[1]), b"", False)
    elif script == "!quit":
        respond(number, 0, b"", False)
        # Reads no more, and leaves once the next request is on its way.
        select.select([0], [], [])
        os._exit(0)
    else:
        text = json.dumps(request)
        known = {"WORKER": os.getpid(), "OUT": OUT, "ERR": ERR, "REQUEST": text[:100_000]}
        running[number] = subprocess.Popen(
            ["/bin/sh", "-ec", script],
            cwd=request.get("sandboxDir") or None,
            env={**os.environ, **{name: str(value) for name, value in known.items()}},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=[OUT, ERR],
            start_new_session=True,
        )
        threading.Thread(target=finish, args=[number, running[number]]).start()


assert sys.argv[-1] == "--persistent_worker"
for each in requests():
    handle(each)

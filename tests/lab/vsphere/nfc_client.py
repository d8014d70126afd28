"""A small NFC client, which can be made to break each rule."""

import socket
import ssl
import struct

MAGIC = 0xA100DA7A


class Refused(Exception):
    pass


class Closed(Exception):
    pass


class Client:
    def __init__(self, ticket):
        self.ticket, self.number = ticket, 0
        self.socket = socket.create_connection(("127.0.0.1", int(ticket["port"])), timeout=30)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.greeting = self.line()
        self.seen = []
        """The request number, place and encoding of each piece."""

    def close(self):
        self.socket.close()

    def start_tls(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        bare = socket.socket(fileno=self.socket.detach())
        bare.settimeout(30)
        self.socket = context.wrap_socket(bare)
        return self.socket.getpeercert(binary_form=True)

    def take(self, count):
        data = bytearray()
        while len(data) < count:
            if not (more := self.socket.recv(count - len(data))):
                raise Closed(bytes(data))
            data += more
        return bytes(data)

    def line(self):
        line = b""
        while not line.endswith(b"\r\n"):
            line += self.take(1)
        return line.decode().rstrip("\r\n")

    def say(self, line):
        self.socket.sendall(f"{line}\r\n".encode())
        if not (answer := self.line()).startswith("2"):
            raise Refused(answer)
        return answer

    def log_in(self):
        self.certificates = [self.start_tls()]
        self.socket.sendall(f"SESSION {self.ticket['sessionId']}\r\n".encode())
        assert self.say("BANNER ").startswith("220 ")
        self.say(f"THUMBPRINT{'_SHA2' if 'SHA256' in self.greeting else ''} PlainText")
        self.say(f"PROXY {self.ticket['service']}ssl")
        self.certificates.append(self.start_tls())
        return self

    def tell(self, kind, body=b""):
        self.socket.sendall((struct.pack("<I", kind) + body).ljust(264, b"\0"))

    def hear(self):
        return struct.unpack_from("<II", self.take(264))

    def negotiate(self):
        self.tell(43, b"PlainText")
        self.tell(33)
        assert self.hear()[0] == 36
        self.tell(51, struct.pack("<I", 11))
        _, self.version = self.hear()
        if self.version >= 3:
            self.tell(54, struct.pack("<II", 4, 7))
            self.socket.sendall(b"test")
            self.socket.sendall(b"nbdmode")
        if self.version >= 9:
            self.tell(55, struct.pack("<I", 3))
        self.tell(52)
        assert self.hear()[0] == 52
        return self

    def message(self, kind, payload):
        self.number += 1
        return struct.pack("<IIII", MAGIC, kind, len(payload), self.number - 1) + payload

    def reply(self):
        magic, kind, size, number = struct.unpack("<IIII", self.take(16))
        if magic != MAGIC:
            raise Closed(magic)
        payload = self.take(size)
        if kind == 1:
            raise Refused(payload)
        return number, payload

    def call(self, kind, payload, path=b""):
        self.socket.sendall(self.message(kind, payload))
        if path:
            self.socket.sendall(path)
        return self.reply()[1]

    def begin(self, buffer=0, count=0):
        self.call(2, struct.pack("<4xII4x", buffer, count))
        return self

    def open(self, path, flags=0x800E):
        payload = struct.pack("<I12xII36x", len(path.encode()), 2, flags)
        (self.handle,) = struct.unpack_from("<Q", self.call(4, payload, path.encode()), 8)
        return self

    def read_request(self, offset, length, encoding=0):
        payload = struct.pack("<QIIQI4xII4x", self.handle, 1, encoding, offset, *[length] * 3)
        return self.message(7, payload)

    def ask(self, offset, length, encoding=0):
        self.socket.sendall(self.read_request(offset, length, encoding))

    def collect(self, start, length):
        """The answers to reads that together cover this range."""
        data, missing = bytearray(length), length
        while missing:
            number, payload = self.reply()
            encoding, offset, _, place, size, on_wire = struct.unpack_from("<IQIIII", payload, 12)
            body, at = self.take(on_wire), offset - start + place
            data[at : at + size] = decode(body) if encoding == 3 else body
            self.seen.append((number, place, encoding))
            missing -= size
        return bytes(data)

    def read(self, offset, length, encoding=0):
        self.ask(offset, length, encoding)
        return self.collect(offset, length)

    def read_all(self, capacity, encoding=0):
        steps = range(0, capacity, 1 << 20)
        return b"".join(self.read(at, min(1 << 20, capacity - at), encoding) for at in steps)

    def allocation(self, chunk, count, start=0):
        answer = self.call(13, struct.pack("<6Q", self.handle, 0, chunk, start, count, 0))
        echoed, words = struct.unpack_from("<Q4xI", answer, 32)
        bits = int.from_bytes(self.take(4 * words), "little")
        return [index for index in range(echoed) if bits >> index & 1]

    def end(self):
        self.call(5, struct.pack("<Q", self.handle))
        self.call(3, bytes(4))
        self.tell(4)
        self.close()


def decode(body):
    data, position = bytearray(struct.unpack_from("<I", body)[0]), 8
    while position < len(body):
        offset, count = struct.unpack_from("<II", body, position)
        data[offset : offset + count] = body[position + 8 : position + 8 + count]
        position += 8 + count
    return data

"""Real TCP sockets whose waits are on the simulated clock.

Each process tells the other how much it has sent. While bytes are on their way, their reader waits
in real time and the clock stands still, so a slow machine never makes a message late.
"""

import select
import selectors
import socket
from collections import Counter
from weakref import WeakValueDictionary

from tests.soak.clock import clock

_unread = Counter()  # by the reader's port and the writer's, which is None for a listener
_open = WeakValueDictionary()  # by file descriptor


class Socket(socket.socket):
    ports = None

    def listen(self, *backlog):
        super().listen(*backlog)
        self._track(None)

    def connect(self, address):
        timeout = self.gettimeout()
        self.setblocking(True)
        super().connect(address)
        self.settimeout(timeout)
        self._track(address[1])
        clock.outgoing.append(((address[1], None), 1))

    def accept(self):
        connection, address = super().accept()
        connection._track(address[1])
        self._note_read(1)
        return connection, address

    def send(self, *args):
        return self._note_sent(super().send(*args))

    def sendmsg(self, *args):
        return self._note_sent(super().sendmsg(*args))

    def sendall(self, data):
        super().sendall(data)
        self._note_sent(len(data))

    def recv(self, *args):
        self._wait_for_data()
        data = super().recv(*args)
        self._note_read(len(data))
        return data

    def recv_into(self, *args):
        self._wait_for_data()
        return self._note_read(super().recv_into(*args))

    def shutdown(self, how):
        super().shutdown(how)
        self._note_sent(1)  # the end counts as a byte that is never read

    def close(self):
        if self.ports:
            self._note_sent(1)
            del _open[self.fileno()], _unread[self.ports]
            self.ports = None
        super().close()

    def _track(self, peer_port):
        self.ports = self.getsockname()[1], peer_port
        _open[self.fileno()] = self

    def _note_sent(self, count):
        if self.ports and self.ports[1]:
            clock.outgoing.append((self.ports[::-1], count))
        return count

    def _note_read(self, count):
        _unread[self.ports] = max(_unread[self.ports] - count, 0)
        return count

    def _wait_for_data(self):
        def is_readable():
            return select.select([self], [], [], _patience([self.fileno()]))[0]

        if self.gettimeout() != 0 and not clock.wait(is_readable, self.gettimeout()):
            raise TimeoutError("timed out")


class Selector(selectors.SelectSelector):
    def select(self, timeout=None):
        def ready():
            return selectors.SelectSelector.select(self, _patience(self._readers))

        return ready() if timeout == 0 else clock.wait(ready, timeout)


def _patience(descriptors):
    is_owed = any(_unread[_open[each].ports] for each in descriptors if each in _open)
    return None if is_owed else 0


def _note_incoming(notes):
    """A note for a connection that we have closed is dropped, since its ports may be used again."""
    known = {each.ports for each in _open.values()}
    for ports, count in notes:
        is_unaccepted = _unread[ports[0], None] > 0
        if ports in known or is_unaccepted:
            _unread[ports] += count


def drop_inherited():
    """Close a forked process's copies of its parent's sockets."""
    for each in list(_open.values()):
        each.ports = None
        each.close()
    _open.clear()
    _unread.clear()


def install():
    socket.socket, selectors.DefaultSelector = Socket, Selector
    clock.on_incoming = _note_incoming

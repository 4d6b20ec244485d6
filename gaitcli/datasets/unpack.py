"""Taking groups of files out of archives in one pass, whatever order they lie in."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator

from gaitcli.datasets.archives import open_archive
from gaitcli.datasets.names import Chain, File

Unpacked = Iterator[tuple[int, list[bytes]]]


def unpack(chains: list[Chain], files_of: Callable[[int], list[File]]) -> Unpacked:
    """Yields (i, the contents of `files_of(i)`), which lie in `chains[i]`, as each completes."""
    for outermost, groups in _by_link(list(range(len(chains))), chains, 0).items():
        yield from _unpack((outermost,), None, groups, chains, files_of)


def _by_link(groups: list[int], chains: list[Chain], depth: int) -> dict[File, list[int]]:
    found = defaultdict(list)
    for group in groups:
        if len(chains[group]) > depth:
            found[chains[group][depth]].append(group)
    return found


def _unpack(
    chain: Chain,
    content: bytes | None,
    groups: list[int],
    chains: list[Chain],
    files_of: Callable[[int], list[File]],
) -> Unpacked:
    with open_archive(chain, content) as archive:
        # A group's files join the queue only when the first of them is due.
        own = [group for group in groups if len(chains[group]) == len(chain)]
        queue = [(min((f[1] for f in files_of(g)), default=0), g, -1, 0) for g in own]
        heapq.heapify(queue)
        gathered: dict[int, dict[int, bytes]] = {}
        expected: dict[int, int] = {}
        while queue:
            place, group, slot, size = heapq.heappop(queue)
            if slot < 0:
                files = files_of(group)
                gathered[group], expected[group] = {}, len(files)
                for slot, (_, place, size) in enumerate(files):
                    heapq.heappush(queue, (place, group, slot, size))
            else:
                gathered[group][slot] = archive.read(place, size)
            if len(gathered[group]) == expected[group]:
                yield group, [data for _, data in sorted(gathered.pop(group).items())]
        inner = _by_link(groups, chains, len(chain))
        for link in sorted(inner, key=lambda link: link[1]):
            content = archive.read(*link[1:])
            yield from _unpack((*chain, link), content, inner[link], chains, files_of)

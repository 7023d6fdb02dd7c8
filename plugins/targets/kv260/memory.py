"""Where each feature map lies: in DDR, and on the chip if there is room."""

from .abi import RESIDENT_WORDS, blocks
from .network import Map, Network


def words(stored: Map) -> int:
    return blocks(stored.channels) * stored.pixels


def allocate(network: Network, on_chip: bool = False) -> dict[Map, int]:
    """The address of each map, in words. Maps share memory unless one layer's run finds both alive.

    On the chip, the input and the maps that find no room are left out.
    """
    born = {network.input.map: -1} | {layer.output: index for index, layer in enumerate(network.layers)}
    last_read = {source: index for index, layer in enumerate(network.layers) for source in layer.inputs}
    dies = born | last_read | {output.map: len(network.layers) for output in network.outputs if not on_chip}
    addresses: dict[Map, int] = {}
    for stored in sorted(born, key=words, reverse=True):  # the small ones then fill the gaps
        rivals = [other for other in addresses if born[other] <= dies[stored] and born[stored] <= dies[other]]
        address = 0
        for other in sorted(rivals, key=addresses.__getitem__):
            if address + words(stored) <= addresses[other]:
                break
            address = max(address, addresses[other] + words(other))
        if not on_chip or (stored is not network.input.map and address + words(stored) <= RESIDENT_WORDS):
            addresses[stored] = address
    return addresses

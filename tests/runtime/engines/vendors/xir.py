"""Stands in for XIR's Python module. It reads the files of the stand-in `vai_c_xir`."""

import weakref

from ledger import require

from tests.backends.vitis.dpu import Xmodel


class Subgraph:
    """Like the real one, it does not keep its graph alive."""

    def __init__(self, graph, attributes):
        self.graph, self._attributes = weakref.ref(graph), attributes

    def has_attr(self, name):
        return name in self._attributes

    def get_attr(self, name):
        require(name in self._attributes, "the attribute exists")
        return self._attributes[name]

    def toposort_child_subgraph(self):
        return [Subgraph(self.graph(), attributes) for attributes in self.graph().model.subgraphs]


class Graph:
    @classmethod
    def deserialize(cls, path):
        require(isinstance(path, str), "the path is a str")
        graph = cls()
        graph.model = Xmodel(path)
        return graph

    def get_root_subgraph(self):
        return Subgraph(self, {})

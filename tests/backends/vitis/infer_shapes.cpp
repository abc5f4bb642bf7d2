// Has libxir work out every shape of each file again, and prints those that differ from the stored ones.
#include <iostream>
#include <map>
#include <xir/graph/graph.hpp>

int main(int count, char** files) {
  for (int index = 1; index < count; ++index) {
    auto graph = xir::Graph::deserialize(files[index]);
    std::map<std::string, std::vector<int>> stored;
    for (auto* op : graph->get_ops()) stored[op->get_name()] = op->get_output_tensor()->get_shape();
    graph->infer_shape();
    for (auto* op : graph->get_ops())
      if (stored[op->get_name()] != op->get_output_tensor()->get_shape())
        std::cout << files[index] << ": " << op->get_name() << "\n";
  }
}

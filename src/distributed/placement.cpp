#include "distributed/placement.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <map>
#include <set>
#include <sstream>

namespace ftorch::distributed {
namespace {

// Containers on one kernel share its cores, whatever their host names.
std::string node_name() {
  std::string name;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> name;
  char host[256] = {};
  if (name.empty()) gethostname(host, sizeof host - 1);
  return "node:" + name + host;
}

// The physical cores that a process may run on, each known by its first hardware thread.
std::set<int> cores_of(pid_t process) {
  constexpr int kMostProcessors = 8192;
  cpu_set_t allowed[kMostProcessors / CPU_SETSIZE] = {};
  sched_getaffinity(process, sizeof allowed, allowed);
  std::set<int> cores;
  for (int processor = 0; processor < kMostProcessors; ++processor) {
    if (!CPU_ISSET_S(processor, sizeof allowed, allowed)) continue;
    int first;
    std::ifstream siblings(
        c10::str("/sys/devices/system/cpu/cpu", processor, "/topology/thread_siblings_list"));
    cores.insert(siblings >> first ? first : processor);
  }
  return cores;
}

// Only the launcher knows of the node's ranks that are outside the communicator.
int share_of_launch(size_t own_cores) {
  for (const char* name : {"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "PALS_LOCAL_SIZE",
                           "SLURM_STEP_TASKS_PER_NODE"}) {
    const char* text = std::getenv(name);
    if (text == nullptr || std::atoi(text) < 1) continue;
    return static_cast<int>(std::max(own_cores, cores_of(getppid()).size())) / std::atoi(text);
  }
  return static_cast<int>(own_cores);
}

// From each rank's "node share core core ...", gives "nodes threads local_rank local_rank ...".
std::string summarize(const std::vector<std::string>& reports) {
  struct Node {
    int ranks = 0;
    std::map<int, int> users;  // of each core
  };
  std::map<std::string, Node> nodes;
  std::vector<std::pair<Node*, std::vector<int>>> places;
  std::string local_ranks;
  int threads = INT32_MAX;
  for (const std::string& report : reports) {
    std::istringstream words(report);
    std::string name;
    int share = 1;
    words >> name >> share;
    threads = std::min(threads, share);
    auto& [node, cores] = places.emplace_back(&nodes[name], std::vector<int>());
    local_ranks += c10::str(" ", node->ranks++);
    for (int core; words >> core; cores.push_back(core)) ++node->users[core];
  }
  for (const auto& [node, cores] : places) {
    double share = 1e-6;  // so that three thirds make one
    for (const int core : cores) share += 1.0 / node->users[core];
    threads = std::min(threads, static_cast<int>(share));
  }
  return c10::str(nodes.size(), " ", std::max(threads, 1), local_ranks);
}

}  // namespace

Placement find_placement(Communicator& ranks) {
  const std::set<int> cores = cores_of(0);
  std::string report = c10::str(node_name(), " ", share_of_launch(cores.size()));
  for (const int core : cores) report += c10::str(" ", core);
  std::istringstream summary(ranks.broadcast(summarize(ranks.gather(report))));
  Placement placement{};
  int nodes = 0;
  summary >> nodes >> placement.threads;
  for (int rank = 0; rank <= ranks.rank(); ++rank) summary >> placement.local_rank;
  placement.is_one_node = nodes == 1;
  return placement;
}

}  // namespace ftorch::distributed

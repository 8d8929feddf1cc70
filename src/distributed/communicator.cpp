#include "distributed/communicator.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <sstream>
#include <utility>

namespace ftorch::distributed {
namespace {

// Numbers are all equal exactly if n * sum(x^2) = sum(x)^2. Pieces of 16 bits keep both sums exact
// for two million ranks.
struct Piece {
  double sum, squares;
  bool is_unanimous(int size) const {
    const auto total = static_cast<__int128_t>(sum);
    return static_cast<__int128_t>(squares) * size == total * total;
  }
};

struct Meeting {
  double failures;
  std::array<Piece, 3> hash;
  std::array<double, Communicator::kMostTotals> totals;
};

// A status and its cause, as they travel.
std::string encode(const Error& error) {
  return static_cast<char>(error.status()) + std::string(error.what());
}

Facts facts_of(const char* call, Communicator::ListFacts list, bool spells_out) {
  Facts facts(spells_out);
  facts.add(call, "the collective call");
  if (list) list(facts);
  return facts;
}

}  // namespace

void Communicator::Close::operator()(ftorch_transport* transport) const {
  ftorch_link_request request{};
  request.operation = FTORCH_LINK_CLOSE;
  transport->run(transport->context, &request);
  delete transport;
}

Communicator::Communicator(const ftorch_transport& transport) {
  FTORCH_REQUIRE(transport.run != nullptr, "the transport has no function");
  transport_.reset(new ftorch_transport(transport));
  if (transport.library) library_ = transport.library;
  ftorch_link_request request{};
  request.operation = FTORCH_LINK_OPEN;
  run(request);
  rank_ = request.rank;
  size_ = request.size;
}

void* Communicator::symbol(const char* name) const {
  void* library = dlopen(library_.empty() ? nullptr : library_.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return nullptr;
  void* found = dlsym(library, name);
  dlclose(library);
  return found;
}

void Communicator::run(ftorch_link_request& request) {
  check(transport_->run(transport_->context, &request));
}

void Communicator::check(int32_t code) {
  if (code == 0) [[likely]]
    return;
  FTORCH_REQUIRE(code != FTORCH_LINK_NOT_RUNNING, "MPI is not running: the program must call ",
                 "MPI_Init before this call, and MPI_Finalize only after it");
  FTORCH_REQUIRE(code != FTORCH_LINK_NULL_COMMUNICATOR, "the communicator is MPI_COMM_NULL");
  FTORCH_REQUIRE(code != FTORCH_LINK_INTERCOMMUNICATOR,
                 "the communicator is an intercommunicator; merge it first");
  if (code == FTORCH_LINK_INTERRUPTED) fail(FTORCH_TORCH_ERROR, "a call of MPI was interrupted");
  fail(FTORCH_TORCH_ERROR, "MPI failed with error code ", code);
}

void Communicator::start(int32_t operation, int slot, void* buffer, int64_t count, int width) {
  FTORCH_REQUIRE(std::in_range<int32_t>(count), "a message of ", count,
                 " elements is too long for MPI");
  ftorch_link_request request{operation, slot,  buffer, static_cast<int32_t>(count),
                              width,     rank_, size_,  false};
  run(request);
}

void Communicator::wait(int slot) {
  ftorch_link_request request{FTORCH_LINK_TEST, slot, nullptr, 0, 0, rank_, size_, false};
  int32_t failure = 0;
  wait_until([&] {
    const int32_t code = transport_->run(transport_->context, &request);
    if (code != 0) failure = code;
    // An exception from a Python signal handler has to wait, since MPI still has the buffer.
    return request.is_done || (code != 0 && code != FTORCH_LINK_INTERRUPTED);
  });
  check(failure);
}

void Communicator::complete(int32_t operation, void* buffer, int64_t count, int width) {
  if (count == 0) return;
  start(operation, 0, buffer, count, width);
  wait(0);
}

void Communicator::sum(std::span<double> numbers) {
  complete(FTORCH_LINK_SUM, numbers.data(), std::ssize(numbers), sizeof(double));
}

std::string Communicator::broadcast(std::string bytes) {
  constexpr int64_t kLongest = 1 << 30;
  int64_t length = std::ssize(bytes);
  complete(FTORCH_LINK_BROADCAST, &length, sizeof length);
  bytes.resize(length);
  for (int64_t done = 0; done < length; done += kLongest) {
    complete(FTORCH_LINK_BROADCAST, bytes.data() + done, std::min(kLongest, length - done));
  }
  return bytes;
}

std::vector<std::string> Communicator::gather(const std::string& bytes) {
  const int held = rank_ == 0 ? size_ : 1;
  std::vector<int64_t> lengths(held, std::ssize(bytes));
  complete(FTORCH_LINK_GATHER, lengths.data(), sizeof(int64_t));
  int64_t longest = std::ranges::max(lengths);
  complete(FTORCH_LINK_BROADCAST, &longest, sizeof longest);
  std::string padded = bytes;
  padded.resize(held * longest);
  complete(FTORCH_LINK_GATHER, padded.data(), longest);
  std::vector<std::string> all;
  for (int rank = 0; rank_ == 0 && rank < size_; ++rank) {
    all.push_back(padded.substr(rank * longest, lengths[rank]));
  }
  return all;
}

void Communicator::meet(const char* call, Work work, ListFacts list, std::span<double> totals) {
  Meeting meeting{};
  std::string failure;
  try {
    if (work) work();
    uint64_t hash = facts_of(call, list, /*spells_out=*/false).hash();
    for (Piece& piece : meeting.hash) {
      const double bits = std::exchange(hash, hash >> 16) & 0xffff;
      piece = {bits, bits * bits};
    }
    std::ranges::copy(totals, meeting.totals.begin());
  } catch (const std::exception& exception) {
    failure = encode(explain(exception));
    meeting.failures = 1;
  }
  complete(FTORCH_LINK_SUM, &meeting, sizeof meeting / sizeof(double), sizeof(double));
  if (meeting.failures > 0) fail_together(failure);
  for (const Piece& piece : meeting.hash) {
    if (!piece.is_unanimous(size_)) fail_on_difference(call, list);
  }
  std::copy_n(meeting.totals.begin(), totals.size(), totals.begin());
}

// Every rank reports the failure of the lowest rank that has one.
void Communicator::fail_together(const std::string& failure) {
  const std::vector<std::string> all = gather(failure);
  const auto has_failed = [](const std::string& text) { return !text.empty(); };
  std::string chosen = encode({FTORCH_BAD_ARGUMENT, "the ranks are not in step"});
  if (!failure.empty() && std::ranges::count(all, failure) == size_) {
    chosen = failure;
  } else if (const auto first = std::ranges::find_if(all, has_failed); first != all.end()) {
    const size_t others = std::ranges::count_if(all, has_failed) - 1;
    chosen = c10::str(first->front(), "on rank ", first - all.begin(),
                      others ? " and " + counted(others, "other") : "", ", ", first->substr(1));
  }
  chosen = broadcast(chosen);
  ++shared_failures_;
  throw Error(static_cast<ftorch_status>(chosen.front()), chosen.substr(1));
}

void Communicator::fail_on_difference(const char* call, ListFacts list) {
  const Facts own = facts_of(call, list, /*spells_out=*/true);
  std::istringstream first(broadcast(c10::Join(std::string(1, '\0'), own.values())));
  for (size_t i = 0; i < own.values().size(); ++i) {
    std::string expected;
    std::getline(first, expected, '\0');
    if (expected == own.values()[i]) continue;
    fail_together(encode({FTORCH_BAD_ARGUMENT, c10::str(own.subjects()[i], " is ", own.values()[i],
                                                        ", but on rank 0 it is ", expected)}));
  }
  fail_together("");
}

}  // namespace ftorch::distributed

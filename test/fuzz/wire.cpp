// What peers send.

#include "collectives/node/arguments.hpp"
#include "collectives/node/node.hpp"
#include "collectives/recovery/agreement.hpp"
#include "net/bootstrap/application.hpp"
#include "net/bootstrap/lobby.hpp"
#include "net/bootstrap/path_classes.hpp"
#include "net/mesh/link_request.hpp"
#include "net/resume/resumable_link.hpp"
#include "net/socket/handshake.hpp"
#include "net/tcp/stream_link.hpp"
#include "net/tcp/striped_link.hpp"
#include "runtime/settings/validate.hpp"
#include "test/fuzz/targets.hpp"

#include <algorithm>

namespace rondo::fuzz {
namespace {

using namespace detail;
using namespace std::chrono_literals;

std::span<const std::byte> bytes_of(std::string_view input) { return std::as_bytes(std::span(input)); }

// Rank 0 of three, with collectives, sends and receives outstanding. The fuzzer plays the other two.
class fuzzed_rank {
 public:
  fuzzed_rank() {
    for (const int peer : {1, 2}) {
      for (const lane use : {lane::collective, lane::point_to_point, lane::keyed, lane::control}) {
        auto [near, far] = connected_pair();
        node_.install({peer, use}, std::make_unique<stream_link>(std::move(near)), {});
        far_ends_[{peer, use}] = std::make_unique<stream_link>(std::move(far));
      }
    }
    start({verb::all_reduce, small_, small_});
    start({verb::all_reduce, later_, later_});
    start({verb::send, large_, {}, 1});
    start({verb::recv, {}, received_, 1});
    start(request(verb::recv, {}, large_received_, 1).within({.tag = 1}));
    request any_message(verb::recv_message, {}, match{.tag = 2});
    any_message.arrival = &arrival_;
    start(any_message);
    for (const std::uint64_t key : {0, 1}) {
      request keyed(key == 0 ? verb::all_reduce : verb::broadcast, keyed_.at(key), keyed_.at(key));
      keyed.options.key = key;
      start(keyed);
    }
  }

  // Each message is a byte that picks the sender and a pause, a byte for its size, its label and its payload.
  void hear(lane use, std::size_t label_size, std::string_view input) {
    while (input.size() >= 2 + label_size && !node_.is_over()) {
      const auto choice = static_cast<unsigned char>(input[0]);
      label head{};
      input.copy(reinterpret_cast<char*>(head.data()), label_size, 2);
      const std::string_view payload = input.substr(2 + label_size, static_cast<unsigned char>(input[1]));
      input.remove_prefix(2 + label_size + payload.size());
      far_ends_[{1 + (choice % 2), use}]->try_send(head, bytes_of(payload), lending::forbidden);
      run_for(choice / 2 * 10ms);
    }
    for (int round = 0; round < 4; ++round) run_for(1min);
    node_.abort(errc::aborted, "has heard enough");
    std::size_t finished = 0;
    while (node_.take_finished() != nullptr) ++finished;
    require(finished == calls_.size(), "an operation did not finish exactly once");
  }

 private:
  void start(request what) {
    operation& op = calls_.emplace_back();
    interpret(what, 0, 3, op);
    op.started = now_;
    op.deadline = now_ + 10s;
    node_.submit(op);
  }

  void run_for(clock::duration time) {
    now_ += time;
    while (node_.poll(now_)) {
    }
    node_.attend(now_);
  }

  message arrival_;
  std::array<std::array<int, 2>, 2> keyed_{};
  std::array<std::int32_t, 3> small_{};
  std::array<std::int32_t, 3> later_{};
  std::array<std::int32_t, 3> received_{};
  std::vector<std::uint8_t> large_ = std::vector<std::uint8_t>(10'000);
  std::vector<std::uint8_t> large_received_ = std::vector<std::uint8_t>(300);
  time_point now_{1h};
  std::deque<operation> calls_;
  std::map<link_id, std::unique_ptr<stream_link>> far_ends_;
  node node_{{0, {"a", "b", "c"}, {topology(std::vector<std::uint64_t>{1, 2, 3})}}};
};

}  // namespace

void socket_handshake(std::string_view input) {
  const handshake_terms terms{socket_options().magic, 1, socket_type::bootstrap, "secret"};
  for (const handshake::role side : {handshake::role::connector, handshake::role::listener}) {
    handshake greeting(side, terms);
    for (std::string_view rest = input; !rest.empty() && !greeting.to_receive().empty();) {
      greeting.sent(greeting.to_send().size());
      const std::size_t count = rest.copy(reinterpret_cast<char*>(greeting.to_receive().data()),
                                          std::min(greeting.to_receive().size(), 1 + (input.size() % 64)));
      rest.remove_prefix(count);
      greeting.received(count);
    }
    require(greeting.result() != handshake::verdict::agreed, "a peer without the secret was let in");
    if (greeting.result() != handshake::verdict::pending) greeting.diagnose("the fuzzer");
  }
}

void bootstrap_application(std::string_view input) {
  const auto form = decode<application>(bytes_of(input));
  conflict_between({.size = 2}, form);
  require(std::ranges::equal(encode(form), bytes_of(input)), "an application does not survive being encoded");
}

void bootstrap_roster(std::string_view input) {
  const auto reply = decode<join_reply>(bytes_of(input));
  if (reply.refusal) throw error(*reply.refusal);
  std::vector<std::uint64_t> host_keys;
  for (const member& each : reply.job.members) {
    is_crowded(reply.job.members, each.machine);
    host_keys.push_back(each.host_key);
  }
  if (!host_keys.empty()) require(topology(host_keys).size() == reply.job.size(), "the layout has lost a rank");
}

void admission_replies(std::string_view input) { decode<welcome>(bytes_of(input)).check(); }

void link_requests(std::string_view input) {
  if (input.starts_with('r')) {
    decode<link_reply>(bytes_of(input.substr(1)));
    return;
  }
  require(std::ranges::equal(encode(decode<link_request>(bytes_of(input))), bytes_of(input)),
          "a request does not survive being encoded");
}

// Rank 0 or 1 of four hears one message after another.
void recovery_messages(std::string_view input) {
  time_point now{1h};
  agreement ours({.rank = static_cast<int>(input.size() % 2), .size = 4, .fresh_group = 7, .deadline = now + 1s}, now);
  wire_reader reader(bytes_of(input));
  for (; !ours.is_over(); now += 300ms) {
    agreement_message theirs;
    reader(theirs);
    ours.hear(std::move(theirs), now);
    ours.advance(now);
  }
  if (const recovery_decision* const decided = ours.decision()) {
    require(std::ranges::all_of(decided->survivors, [](int rank) { return rank >= 0 && rank < 4; }),
            "a survivor is no rank");
  }
}

// The bytes arrive in pieces, and each message's label says whether it is copied or borrowed.
void stream_messages(std::string_view input) {
  auto [near, far] = connected_pair();
  stream_link stream(std::move(near));
  std::vector<std::byte> payload;
  for (const std::size_t piece = 1 + (input.size() % 97); !input.empty();) {
    const ssize_t sent = ::send(far.get(), input.data(), std::min(piece, input.size()), 0);
    require(sent > 0, "the link has stopped reading");
    input.remove_prefix(sent);
    while (const envelope* const head = stream.peek()) {
      payload.resize(head->size);
      if (head->label[0] == std::byte{}) {
        if (!stream.receive(payload.data())) break;
        continue;
      }
      const std::byte* const borrowed = stream.borrow();
      if (borrowed == nullptr) break;
      std::copy_n(borrowed, payload.size(), payload.data());
      stream.release();
    }
  }
}

// Each piece is a byte that picks one of four connections, a byte for its size, and its bytes. Size 0 ends it.
void striped_messages(std::string_view input) {
  std::array pairs{connected_pair(), connected_pair(), connected_pair(), connected_pair()};
  striped_link stripes(std::move(pairs[0][0]), 0);
  for (int number = 1; number < 4; ++number) stripes.add_stream(number, std::move(pairs.at(number)[0]));
  stripes.allow_streams(2,
                        [](int number) { require(number > 0 && number < max_streams, "it dials too many streams"); });
  while (input.size() >= 2) {
    const int far = pairs.at(static_cast<unsigned char>(input[0]) % 4)[1].get();
    const std::string_view piece = input.substr(2, static_cast<unsigned char>(input[1]));
    input.remove_prefix(2 + piece.size());
    if (piece.empty()) ::shutdown(far, SHUT_WR);
    ::send(far, piece.data(), piece.size(), MSG_NOSIGNAL);
    while (stripes.peek() != nullptr && stripes.borrow() != nullptr) stripes.release();
    stripes.prepare_sleep();
  }
}

// Each step is four bytes: what happens, and up to three numbers for it.
void resumed_messages(std::string_view input) {
  std::unique_ptr<stream_link> peer;
  const auto new_carrier = [&] {
    auto [near, far] = connected_pair();
    peer = std::make_unique<stream_link>(std::move(far));
    return std::make_unique<stream_link>(std::move(near));
  };
  resumable_link ours(new_carrier(), 0, {1000, std::make_shared<std::pmr::unsynchronized_pool_resource>(), [] {}});
  const std::array<std::byte, 256> payload{};
  std::vector<std::byte> inbox;
  for (; input.size() >= 4; input.remove_prefix(4)) {
    const auto number = [&](int index) { return static_cast<unsigned char>(input[index]); };
    const resumable_link::note said{static_cast<resumable_link::note::purpose>(number(1)), number(2), number(3)};
    switch (number(0) % 6) {
      case 0: peer->try_send(std::bit_cast<label>(said), {}, lending::forbidden); break;
      case 1: peer->try_send({}, std::span(payload).first(number(1)), lending::forbidden); break;
      case 2: ours.try_send({}, std::span(payload).first(number(1)), lending::forbidden); break;
      case 3: ours.resume(new_carrier(), ours.generation() + 1); break;
      case 4: ours.peek(); break;
      default:
        if (const envelope* const head = ours.peek()) {
          inbox = std::vector<std::byte>(head->size);
          ours.receive(inbox.data());
        }
    }
    require(ours.unfinished_sends() <= 8, "more is unfinished than the window holds");
    ours.prepare_sleep();
  }
}

void probe_results(std::string_view input) {
  const auto measured = decode<probe_result>(bytes_of(input));
  require(is_within_limits({classify(measured, true), classify(measured, false)}),
          "a measurement gives no usable model");
}

void control_messages(std::string_view input) { fuzzed_rank().hear(lane::control, 1, input); }
void keyed_messages(std::string_view input) { fuzzed_rank().hear(lane::keyed, sizeof(label), input); }
void point_to_point_messages(std::string_view input) { fuzzed_rank().hear(lane::point_to_point, sizeof(label), input); }
void collective_messages(std::string_view input) { fuzzed_rank().hear(lane::collective, sizeof(label), input); }

}  // namespace rondo::fuzz

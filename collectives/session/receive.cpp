// The receives that yield what they have matched.

#include "collectives/session/session.hpp"

namespace rondo {
namespace detail {
namespace {

// Stands between the session, whose calls yield nothing, and a caller that expects a `message` or a `receipt`.
template <class Result>
class reception final : public receiver<void> {
 public:
  static void start(operation_owner& core, request& what, completion<Result> done) {
    const void* const id = done.id();
    auto* const self = new reception(std::move(done));
    what.arrival = &self->arrival_;
    static_cast<session&>(core).start_receive(what, completion<>(self), id);
  }

  void complete(outcome result, unit /*nothing*/) noexcept override {
    const std::unique_ptr<reception> self(this);
    if (result.code) arrival_ = {};
    if constexpr (std::same_as<Result, message>) {
      done_.finish(std::move(result), std::move(arrival_));
    } else {
      done_.finish(std::move(result), message_access::receipt_of(arrival_));
    }
  }
  void abandon() noexcept override { delete this; }

 private:
  explicit reception(completion<Result> done) noexcept : done_(std::move(done)) {}

  completion<Result> done_;
  message arrival_;
};

}  // namespace
}  // namespace detail

void communicator::start(detail::operation_owner& core, detail::request& what, const call_options& chosen,
                         detail::completion<message> done) {
  what.options = chosen;
  detail::reception<message>::start(core, what, std::move(done));
}

void communicator::start(detail::operation_owner& core, detail::request& what, const call_options& chosen,
                         detail::completion<receipt> done) {
  what.options = chosen;
  detail::reception<receipt>::start(core, what, std::move(done));
}

}  // namespace rondo

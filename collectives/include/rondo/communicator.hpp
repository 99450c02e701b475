#pragma once

#include <rondo/detail/call_tail.hpp>
#include <rondo/group.hpp>
#include <rondo/recovery.hpp>
#include <rondo/registration.hpp>
#include <rondo/stats.hpp>

namespace rondo {

namespace detail {
class session;
}

/// One rank's handle on a job: an Asio I/O object whose operations are collectives. `async_join` makes one.
///
/// Each operation takes its arguments, then optionally `call_options`, then optionally a completion token, and follows
/// the @ref operations "common rules". What follows holds for all of them, unless a function says otherwise.
///
/// @par Completion signature
/// `void(error_code)`. With no token, the operation starts at once and returns a `future<void>`.
///
/// @par Buffers
/// They must stay valid and untouched until the operation completes. After a failure, outputs are unspecified.
///
/// @par Order
/// Collectives match across ranks in the order in which they start. Many may be outstanding: they run at once as far as
/// their buffers are apart, and succeed in order. One with a `call_options::key` matches by that instead, and succeeds
/// in no particular order.
///
/// @par Errors
/// A call that is refused fails alone, as if it had not been made: with `invalid_argument`, with `limit_reached` if
/// too many are outstanding, or with `closed` after `async_close`. Other errors fail the communicator on every rank:
/// most often `rank_died`, `rank_left`, `unreachable`, `aborted`, `mismatch` or `timed_out`. A call with a key or
/// `fail_alone`, and a receive with no deadline, spare it in the cases that docs/embedding.md lists.
///
/// @par Cancellation
/// Terminal cancellation fails the communicator on every rank, unless the call has a key or `fail_alone`.
///
/// @par Thread safety
/// Any thread may call any function but assignment.
class communicator {
 public:
  /// Any I/O executor of Asio.
  using executor_type = boost::asio::any_io_executor;

  /// Belongs to no job, as a moved-from one does. Its operations throw `invalid_state`.
  communicator() = default;
  /// Outstanding operations go on.
  communicator(communicator&&) noexcept = default;
  /// First aborts this one, unless it was closed.
  communicator& operator=(communicator&& other) noexcept;
  /// Aborts, unless it was closed.
  ~communicator();

  /// The executor that it was joined on.
  executor_type get_executor() const;
  /// This rank's number, from 0, or -1 if it belongs to no job.
  int rank() const noexcept;
  /// The number of ranks, or 0 if it belongs to no job.
  int size() const noexcept;
  /// Whether it has a job, and has neither failed nor begun to close.
  bool is_open() const noexcept;
  /// Why it failed, or why the join that should have made it did.
  std::optional<rondo::failure> failure() const;
  /// What this rank has done so far, and over which links.
  rondo::stats stats() const;
  /// How it follows from its predecessor, if `async_recover`, `async_admit`, `async_grow` or `async_join_running` made
  /// it.
  std::optional<rondo::recovery> recovery() const;
  /// Where `rank` listens, as a newcomer's `options::root`. Several ranks' may be joined with commas.
  /// Throws `invalid_argument` if there is no such rank.
  std::string address_of(int rank) const;
  /// A random number that names `rank`'s process. It is the same on all ranks, and in all the communicators that
  /// descend from its join, whatever its rank becomes. Throws `invalid_argument` if there is no such rank.
  std::uint64_t member_id(int rank) const;
  /// How many processes have applied to this rank, and wait to be let in. No other rank takes part in this call.
  int applicants() const;

  /// Fails the communicator on every rank, and returns once nothing touches this rank's buffers.
  void abort(std::string_view reason = {}) noexcept;

  /// A buffer that saves a copy whenever it is sent by shared memory or RDMA. No other rank takes part in this call.
  /// Throws `error` if the memory cannot be had.
  template <element T>
  shared_buffer<T> allocate(std::size_t count) {
    return {allocate_bytes(count, sizeof(T)), count};
  }

  /// Lets RDMA links send any part of `memory` without a copy, until the result is destroyed. It holds for all that
  /// descend from this communicator's join, and does nothing for device memory. No other rank takes part in this call.
  /// Throws `invalid_argument` if `memory` is null or impossibly large.
  registration register_buffer(const_buffer_view memory);

  /// Every rank's `output` becomes the reduction of all ranks' `input`, with the same bits everywhere.
  template <detail::options_or_token Options = call_options, token_for Token = as_future_t>
  auto async_all_reduce(const_buffer_view input, buffer_view output, reduction op, Options&& options = {},
                        Token&& token = {}) {
    return call({verb::all_reduce, input, output, 0, std::move(op)}, std::forward<Options>(options),
                std::forward<Token>(token));
  }
  /// The same in place.
  template <detail::options_or_token Options = call_options, token_for Token = as_future_t>
  auto async_all_reduce(buffer_view data, reduction op, Options&& options = {}, Token&& token = {}) {
    return call({verb::all_reduce, data, data, 0, std::move(op)}, std::forward<Options>(options),
                std::forward<Token>(token));
  }

  /// Every rank's `output` becomes the root's `input`. Other ranks' `input` is ignored.
  template <detail::options_or_token Options = call_options, token_for Token = as_future_t>
  auto async_broadcast(const_buffer_view input, buffer_view output, int root, Options&& options = {},
                       Token&& token = {}) {
    return call({verb::broadcast, input, output, root}, std::forward<Options>(options), std::forward<Token>(token));
  }
  /// The same in place.
  template <detail::options_or_token Options = call_options, token_for Token = as_future_t>
  auto async_broadcast(buffer_view data, int root, Options&& options = {}, Token&& token = {}) {
    return call({verb::broadcast, data, data, root}, std::forward<Options>(options), std::forward<Token>(token));
  }

  /// The root's `output` becomes the reduction of all ranks' `input`. Other ranks' `output` is left alone.
  template <detail::options_or_token Options = call_options, token_for Token = as_future_t>
  auto async_reduce(const_buffer_view input, buffer_view output, reduction op, int root, Options&& options = {},
                    Token&& token = {}) {
    return call({verb::reduce, input, output, root, std::move(op)}, std::forward<Options>(options),
                std::forward<Token>(token));
  }
  /// The same in place.
  template <detail::options_or_token Options = call_options, token_for Token = as_future_t>
  auto async_reduce(buffer_view data, reduction op, int root, Options&& options = {}, Token&& token = {}) {
    return call({verb::reduce, data, data, root, std::move(op)}, std::forward<Options>(options),
                std::forward<Token>(token));
  }

  /// `input` has a block for each rank, whose `output` becomes the reduction of all ranks' blocks for it.
  /// In place, `output` is this rank's block of `input`.
  template <detail::options_or_token Options = call_options, token_for Token = as_future_t>
  auto async_reduce_scatter(const_buffer_view input, buffer_view output, reduction op, Options&& options = {},
                            Token&& token = {}) {
    return call({verb::reduce_scatter, input, output, 0, std::move(op)}, std::forward<Options>(options),
                std::forward<Token>(token));
  }

  /// Every rank's `output` becomes all ranks' `input`, in rank order. In place, `input` is this rank's block of
  /// `output`.
  template <detail::options_or_token Options = call_options, token_for Token = as_future_t>
  auto async_all_gather(const_buffer_view input, buffer_view output, Options&& options = {}, Token&& token = {}) {
    return call({verb::all_gather, input, output}, std::forward<Options>(options), std::forward<Token>(token));
  }

  /// An all-gather for the root alone. Other ranks' `output` is ignored.
  template <detail::options_or_token Options = call_options, token_for Token = as_future_t>
  auto async_gather(const_buffer_view input, buffer_view output, int root, Options&& options = {}, Token&& token = {}) {
    return call({verb::gather, input, output, root}, std::forward<Options>(options), std::forward<Token>(token));
  }

  /// Each rank's `output` becomes its block of the root's `input`. Other ranks' `input` is ignored.
  template <detail::options_or_token Options = call_options, token_for Token = as_future_t>
  auto async_scatter(const_buffer_view input, buffer_view output, int root, Options&& options = {},
                     Token&& token = {}) {
    return call({verb::scatter, input, output, root}, std::forward<Options>(options), std::forward<Token>(token));
  }

  /// Block `r` of this rank's `output` becomes this rank's block of rank `r`'s `input`. The two may be one buffer.
  template <detail::options_or_token Options = call_options, token_for Token = as_future_t>
  auto async_all_to_all(const_buffer_view input, buffer_view output, Options&& options = {}, Token&& token = {}) {
    return call({verb::all_to_all, input, output}, std::forward<Options>(options), std::forward<Token>(token));
  }

  /// Rank `r`'s `output` becomes the reduction of the `input` of ranks 0 to `r`. `avg` does not apply.
  template <detail::options_or_token Options = call_options, token_for Token = as_future_t>
  auto async_scan(const_buffer_view input, buffer_view output, reduction op, Options&& options = {},
                  Token&& token = {}) {
    return call({verb::scan, input, output, 0, std::move(op)}, std::forward<Options>(options),
                std::forward<Token>(token));
  }
  /// The same in place.
  template <detail::options_or_token Options = call_options, token_for Token = as_future_t>
  auto async_scan(buffer_view data, reduction op, Options&& options = {}, Token&& token = {}) {
    return call({verb::scan, data, data, 0, std::move(op)}, std::forward<Options>(options), std::forward<Token>(token));
  }

  /// A scan over ranks 0 to `r - 1`. Rank 0's `output` is left alone.
  template <detail::options_or_token Options = call_options, token_for Token = as_future_t>
  auto async_exclusive_scan(const_buffer_view input, buffer_view output, reduction op, Options&& options = {},
                            Token&& token = {}) {
    return call({verb::exclusive_scan, input, output, 0, std::move(op)}, std::forward<Options>(options),
                std::forward<Token>(token));
  }
  /// The same in place.
  template <detail::options_or_token Options = call_options, token_for Token = as_future_t>
  auto async_exclusive_scan(buffer_view data, reduction op, Options&& options = {}, Token&& token = {}) {
    return call({verb::exclusive_scan, data, data, 0, std::move(op)}, std::forward<Options>(options),
                std::forward<Token>(token));
  }

  /// A reduce-scatter whose block `r` has `counts[r]` elements. All ranks pass the same counts.
  template <detail::options_or_token Options = call_options, token_for Token = as_future_t>
  auto async_reduce_scatter_v(const_buffer_view input, buffer_view output, std::vector<std::size_t> counts,
                              reduction op, Options&& options = {}, Token&& token = {}) {
    return call({verb::reduce_scatter_v, input, output, std::move(op), std::move(counts)},
                std::forward<Options>(options), std::forward<Token>(token));
  }

  /// An all-gather whose block `r` has `counts[r]` elements. All ranks pass the same counts.
  template <detail::options_or_token Options = call_options, token_for Token = as_future_t>
  auto async_all_gather_v(const_buffer_view input, buffer_view output, std::vector<std::size_t> counts,
                          Options&& options = {}, Token&& token = {}) {
    return call({verb::all_gather_v, input, output, sum, std::move(counts)}, std::forward<Options>(options),
                std::forward<Token>(token));
  }

  /// A gather whose block `r` has `counts[r]` elements. All ranks pass the same counts.
  template <detail::options_or_token Options = call_options, token_for Token = as_future_t>
  auto async_gather_v(const_buffer_view input, buffer_view output, std::vector<std::size_t> counts, int root,
                      Options&& options = {}, Token&& token = {}) {
    return call({verb::gather_v, input, output, std::move(counts), root}, std::forward<Options>(options),
                std::forward<Token>(token));
  }

  /// A scatter whose block `r` has `counts[r]` elements. All ranks pass the same counts.
  template <detail::options_or_token Options = call_options, token_for Token = as_future_t>
  auto async_scatter_v(const_buffer_view input, buffer_view output, std::vector<std::size_t> counts, int root,
                       Options&& options = {}, Token&& token = {}) {
    return call({verb::scatter_v, input, output, std::move(counts), root}, std::forward<Options>(options),
                std::forward<Token>(token));
  }

  /// An all-to-all that sends `input_counts[r]` elements to rank `r`, and gets `output_counts[r]` from it. Out of
  /// place.
  template <detail::options_or_token Options = call_options, token_for Token = as_future_t>
  auto async_all_to_all_v(const_buffer_view input, std::vector<std::size_t> input_counts, buffer_view output,
                          std::vector<std::size_t> output_counts, Options&& options = {}, Token&& token = {}) {
    return call({verb::all_to_all_v, input, output, sum, std::move(input_counts), std::move(output_counts)},
                std::forward<Options>(options), std::forward<Token>(token));
  }

  /// Completes once every rank has called it.
  template <detail::options_or_token Options = call_options, token_for Token = as_future_t>
  auto async_barrier(Options&& options = {}, Token&& token = {}) {
    return call(detail::request(verb::barrier), std::forward<Options>(options), std::forward<Token>(token));
  }

  /// Completes once `data` may be changed, which for a large message needs the receive to have been started.
  /// Sends and receives do not wait behind collectives.
  template <detail::options_or_token Options = call_options, token_for Token = as_future_t>
  auto async_send(const_buffer_view data, int peer, Options&& options = {}, Token&& token = {}) {
    return call({verb::send, data, {}, peer}, std::forward<Options>(options), std::forward<Token>(token));
  }

  /// Matches the oldest unmatched send from `peer` with the same tag, which must have the same count and type.
  /// Cancelling it is harmless, unless it is filling device memory: what it has matched is discarded, and the send
  /// succeeds.
  template <detail::options_or_token Options = call_options, token_for Token = as_future_t>
  auto async_recv(buffer_view data, int peer, Options&& options = {}, Token&& token = {}) {
    return call({verb::recv, {}, data, peer}, std::forward<Options>(options), std::forward<Token>(token));
  }

  /// Yields the next message that fits `from`, whatever its size and type. Each sender's messages keep their order, and
  /// senders take turns. It has no deadline unless it is given one. A message of more than `options::message_limit` is
  /// discarded, and this call fails alone, as does the send unless it has completed.
  ///
  /// Completes as `void(error_code, message)`. Cancelling it is harmless.
  template <detail::options_or_token<message> Options = call_options, token_for<message> Token = as_future_t>
  auto async_recv_message(const match& from = {}, Options&& options = {}, Token&& token = {}) {
    return initiate<message>({verb::recv_message, {}, from}, std::forward<Options>(options),
                             std::forward<Token>(token));
  }

  /// Receives the next message that fits `from` into the start of `data`, which is host memory. It refuses a message
  /// that is longer, or of another type, as `async_recv_message` refuses one that is too large.
  ///
  /// Completes as `void(error_code, receipt)`. Cancelling it is harmless.
  template <detail::options_or_token<receipt> Options = call_options, token_for<receipt> Token = as_future_t>
  auto async_recv_some(buffer_view data, const match& from = {}, Options&& options = {}, Token&& token = {}) {
    return initiate<receipt>({verb::recv_some, data, from}, std::forward<Options>(options), std::forward<Token>(token));
  }

  /// Ends this rank's part in the job. It cancels the unmatched receives that have no deadline, or whose source is
  /// closing too. Then it waits for this rank's other operations, says goodbye, and lets go of everything. It waits for
  /// busy neighbours to acknowledge until its deadline at most, by default for 2 s; their not having done so is no
  /// error.
  template <detail::options_or_token Options = call_options, token_for Token = as_future_t>
  auto async_close(Options&& options = {}, Token&& token = {}) {
    return call(detail::request(verb::close), std::forward<Options>(options), std::forward<Token>(token));
  }

  /// Starts all the operations of `calls`, and completes when all have. If any has bad arguments, none starts.
  ///
  /// Their buffers must stay valid until then. Cancelling it fails the communicator, unless it is all receives and none
  /// has completed.
  template <detail::options_or_token Options = call_options, token_for Token = as_future_t>
  auto async_group(group calls, Options&& options = {}, Token&& token = {}) {
    if constexpr (detail::returns_future<Options, Token>) {
      if (calls.size() == 1) return start(calls.requests_.front().within(detail::options_in(options)));
    }
    return detail::launch_call<void>(
        owner(), std::forward<Options>(options), std::forward<Token>(token),
        [all = std::move(calls.requests_)](auto& core, auto done, const call_options& shared) mutable {
          start_group(core, std::move(all), shared, std::move(done));
        });
  }

  /// A collective that yields a new communicator of the ranks that passed the same `color`, ordered by `key` and then
  /// by their rank here. A negative color yields one that belongs to no job. From then on the two fail independently.
  ///
  /// Completes as `void(error_code, communicator)`. After an error, that one's `failure()` has the diagnosis.
  template <detail::options_or_token<communicator> Options = call_options, token_for<communicator> Token = as_future_t>
  auto async_split(int color, int key, Options&& options = {}, Token&& token = {}) {
    return detail::launch_call<communicator>(
        new_operation(), std::forward<Options>(options), std::forward<Token>(token),
        [parent = owner(), color, key](auto& core, auto done, const call_options& chosen) {
          start_split(core, parent, color, key, chosen, std::move(done));
        });
  }

  /// Yields the communicator in which the survivors go on, and first aborts this one if it has not failed. Ranks that
  /// are dead or unreachable, or have not called it by the deadline, are left out. One that is left out, or is in a
  /// minority, gets `no_quorum`. A communicator has one successor and one try at it. If a member fails meanwhile, the
  /// successor may have failed already, and is recovered in its turn. docs/recovery.md is the manual.
  ///
  /// Completes as `void(error_code, communicator)`. Cancelling it leaves this rank out. With a key or `fail_alone`, it
  /// fails with `invalid_argument`.
  template <detail::options_or_token<communicator> Options = call_options, token_for<communicator> Token = as_future_t>
  auto async_recover(Options&& options = {}, Token&& token = {}) {
    return regroup(occasion::recovery, std::forward<Options>(options), std::forward<Token>(token));
  }

  /// A collective that ends this communicator, and yields a successor that also has all ranks' `applicants()`, as its
  /// last ranks. If this one fails meanwhile, it acts as `async_recover`.
  ///
  /// Completes as `void(error_code, communicator)`. Cancelling it leaves this rank out. With a key or `fail_alone`, it
  /// fails with `invalid_argument`.
  template <detail::options_or_token<communicator> Options = call_options, token_for<communicator> Token = as_future_t>
  auto async_admit(Options&& options = {}, Token&& token = {}) {
    return regroup(occasion::admission, std::forward<Options>(options), std::forward<Token>(token));
  }

  /// A collective that yields a new communicator of these ranks, followed by all ranks' `applicants()`. This one goes
  /// on working until it is closed, and from then on the two fail independently. Keep it open until the call has
  /// completed. If a newcomer fails meanwhile, the new one may have failed already.
  ///
  /// Completes as `void(error_code, communicator)`. After an error, that one's `failure()` has the diagnosis.
  template <detail::options_or_token<communicator> Options = call_options, token_for<communicator> Token = as_future_t>
  auto async_grow(Options&& options = {}, Token&& token = {}) {
    return detail::launch_call<communicator>(new_operation(), std::forward<Options>(options),
                                             std::forward<Token>(token),
                                             [parent = owner()](auto& core, auto done, const call_options& chosen) {
                                               start_grow(core, parent, chosen, std::move(done));
                                             });
  }

  /// Completes once `applicants()` is not 0, and so at once while any waits; or with an error when the communicator
  /// fails or has closed. Cancelling it is harmless.
  template <token_for Token = as_future_t>
  auto async_wait_applicant(Token&& token = {}) {
    return detail::launch<void>(owner(), std::forward<Token>(token),
                                [](auto& core, auto done) { start_wait_applicant(core, std::move(done)); });
  }

  /// Completes with the communicator's failure when there is one, or without an error when it has closed.
  /// Cancelling it is harmless.
  template <token_for Token = as_future_t>
  auto async_wait_failure(Token&& token = {}) {
    return detail::launch<void>(owner(), std::forward<Token>(token),
                                [](auto& core, auto done) { start_wait_failure(core, std::move(done)); });
  }

 private:
  friend detail::session;
  using verb = detail::verb;
  using owner_pointer = std::shared_ptr<detail::operation_owner>;
  enum class occasion : bool { recovery, admission };

  template <class Options, class Token>
  auto call(detail::request&& what, Options&& options, Token&& token) {
    if constexpr (detail::returns_future<Options, Token>) {
      what.options = detail::options_in(options);
      return start(what);
    } else {
      return initiate<void>(std::move(what), std::forward<Options>(options), std::forward<Token>(token));
    }
  }

  template <class Result, class Options, class Token>
  auto initiate(detail::request&& what, Options&& options, Token&& token) {
    return detail::launch_call<Result>(
        owner(), std::forward<Options>(options), std::forward<Token>(token),
        [what = std::move(what)](auto& core, auto done, const call_options& chosen) mutable {
          start(core, what, chosen, std::move(done));
        });
  }

  template <class Options, class Token>
  auto regroup(occasion why, Options&& options, Token&& token) {
    return detail::launch_call<communicator>(new_operation(), std::forward<Options>(options),
                                             std::forward<Token>(token),
                                             [old = owner(), why](auto& core, auto done, const call_options& chosen) {
                                               start_regroup(core, old, why, chosen, std::move(done));
                                             });
  }

  const owner_pointer& owner() const;
  owner_pointer new_operation() const;
  std::shared_ptr<void> allocate_bytes(std::size_t count, std::size_t element_size);

  future<void> start(detail::request& what);
  static void start(detail::operation_owner& core, detail::request& what, const call_options& chosen,
                    detail::completion<> done);
  static void start(detail::operation_owner& core, detail::request& what, const call_options& chosen,
                    detail::completion<message> done);
  static void start(detail::operation_owner& core, detail::request& what, const call_options& chosen,
                    detail::completion<receipt> done);
  static void start_group(detail::operation_owner& core, std::vector<detail::request> all, const call_options& shared,
                          detail::completion<> done);
  static void start_split(detail::operation_owner& core, const owner_pointer& parent, int color, int key,
                          const call_options& chosen, detail::completion<communicator> done);
  static void start_regroup(detail::operation_owner& core, const owner_pointer& old, occasion why,
                            const call_options& chosen, detail::completion<communicator> done);
  static void start_grow(detail::operation_owner& core, const owner_pointer& parent, const call_options& chosen,
                         detail::completion<communicator> done);
  static void start_wait_applicant(detail::operation_owner& core, detail::completion<> done);
  static void start_wait_failure(detail::operation_owner& core, detail::completion<> done);

  owner_pointer session_;
  std::shared_ptr<const rondo::failure> join_failure_;
};

}  // namespace rondo

#include <rondo/resolve.hpp>

#include "net/address/native.hpp"
#include "net/address/text.hpp"
#include "runtime/async/io_core.hpp"
#include "runtime/errors/raise.hpp"

#include <boost/asio/ip/tcp.hpp>

#include <algorithm>
#include <mutex>

namespace rondo::detail {
namespace {

/// One look-up. Nothing can interrupt `getaddrinfo`, so a cancelled one completes early and its answer is dropped.
class name_lookup final : public io_core, public std::enable_shared_from_this<name_lookup> {
 public:
  using resolver = asio::ip::tcp::resolver;

  explicit name_lookup(asio::any_io_executor executor) : io_core(std::move(executor)) {}

  void start(const std::string& text, address_family family, completion<std::vector<address>> done) {
    text_ = text;
    family_ = family;
    done_ = std::move(done);
    try {
      if (const std::optional<address> numeric = parse_if_numeric(text)) {
        finish({*numeric});
      } else {
        ask_resolver(split_host_port(text));
      }
    } catch (...) {
      fail(current_failure());
    }
  }

  void cancel(const void* /*id*/, cancel_reason /*reason*/) noexcept override {
    fail(make_failure(errc::cancelled, "looking up `{}` was cancelled", text_));
  }

 private:
  void shutdown() noexcept override { take_completion(); }

  void ask_resolver(const host_and_port& name) {
    const std::lock_guard lock(mutex_);
    const asio::any_io_executor executor = get_executor();
    if (!executor) raise(errc::broken_promise, "the io_context was destroyed");
    // No `address_configured`: with it, `localhost` fails on a host that has nothing but loopback.
    resolver_.emplace(executor).async_resolve(
        std::string(name.host), std::to_string(name.port.value_or(0)), resolver::numeric_service,
        [self = shared_from_this()](error_code problem, const resolver::results_type& entries) {
          self->take_answer(problem, entries);
        });
  }

  void take_answer(error_code problem, const resolver::results_type& entries) {
    if (problem) {
      fail(make_failure(errc::name_not_found, "looking up `{}`: {}", text_, problem.message()));
      return;
    }
    std::vector<address> found;
    for (const auto& entry : entries) {
      const address each(entry.endpoint().data(), entry.endpoint().size());
      if (std::ranges::find(found, each) == found.end()) found.push_back(each);
    }
    finish(std::move(found));
  }

  void finish(std::vector<address> found) {
    std::erase_if(found, [this](const address& each) { return !is_of_family(each, family_); });
    if (found.empty()) {
      fail(make_failure(errc::name_not_found, "`{}` has no address of the family that was asked for", text_));
    } else if (auto done = take_completion()) {
      done.succeed(std::move(found));
    }
  }

  void fail(const failure& diagnosis) {
    if (auto done = take_completion()) done.fail(diagnosis);
  }

  completion<std::vector<address>> take_completion() {
    const std::lock_guard lock(mutex_);
    resolver_.reset();  // Spares the resolver thread a look-up that it has not begun.
    return std::move(done_);
  }

  std::string text_;
  address_family family_ = address_family::any;
  std::mutex mutex_;
  std::optional<resolver> resolver_;
  completion<std::vector<address>> done_;
};

}  // namespace

std::shared_ptr<operation_owner> make_lookup(const asio::any_io_executor& executor) {
  return io_core::make<name_lookup>(executor);
}

void start_lookup(operation_owner& lookup, const std::string& text, address_family family,
                  completion<std::vector<address>> done) {
  static_cast<name_lookup&>(lookup).start(text, family, std::move(done));
}

}  // namespace rondo::detail

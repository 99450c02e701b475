#include "net/bootstrap/lobby.hpp"

#include "net/bootstrap/switchboard.hpp"
#include "runtime/errors/raise.hpp"
#include "runtime/settings/validate.hpp"

#include <algorithm>

namespace rondo::detail {

void welcome::check() const {
  const auto is_a_rank_or_gone = [&](int rank) { return rank >= -1 && rank < job.size(); };
  if (job.size() > max_ranks || job.group <= switchboard::probe_group || !is_within_limits(job.network) ||
      !std::ranges::all_of(new_ranks, is_a_rank_or_gone)) {
    raise(errc::protocol_error, "the new roster of {} ranks is malformed", job.size());
  }
}

std::optional<failure> lobby::objection_to(const application& form) const {
  if (form.shared_settings != shared_settings_) {
    return make_failure(errc::mismatch, "the newcomer ({}) has {}, but the job has {}", form.applicant.host,
                        form.shared_settings, shared_settings_);
  }
  const std::string& why = why_loopback_only_.empty() ? form.why_loopback_only : why_loopback_only_;
  if (form.applicant.host_key != host_key_ && !why.empty()) {
    return make_failure(errc::no_such_interface, "other hosts cannot reach the {}: {}",
                        why_loopback_only_.empty() ? "newcomer" : "job", why);
  }
  if (applicants_.size() < capacity) return std::nullopt;
  return make_failure(errc::limit_reached, "no more than {} newcomers may wait at one rank", capacity);
}

asio::awaitable<void> lobby::receive(std::shared_ptr<lobby> self, socket caller) {
  auto form = co_await receive_message<application>(caller);
  const welcome answer{self->objection_to(form)};
  if (answer.refusal) co_return co_await send_message(caller, answer);

  const auto waiting =
      std::make_shared<waiting_applicant>(waiting_applicant{std::move(form.applicant), std::move(caller)});
  self->applicants_.push_back(waiting);
  ++self->size_;
  for (const std::shared_ptr<observer>& each : self->observers_.living()) each->applicant_arrived();
  try {
    // It has nothing more to say, so this is the end of its connection.
    co_await waiting->connection.async_wait(socket::wait_type::read);
  } catch (const std::exception&) {
    waiting->connection.close();
  }
  self->size_ -=
      static_cast<int>(std::erase_if(self->applicants_, [&](const auto& each) { return each.lock() == waiting; }));
}

std::vector<std::shared_ptr<lobby::waiting_applicant>> lobby::take_all() {
  std::vector<std::shared_ptr<waiting_applicant>> taken;
  for (const std::weak_ptr<waiting_applicant>& each : std::exchange(applicants_, {})) taken.push_back(each.lock());
  size_ = 0;
  return taken;
}

}  // namespace rondo::detail

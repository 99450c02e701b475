#pragma once

#include "net/bootstrap/lobby.hpp"
#include "runtime/async/task_group.hpp"

#include <algorithm>

namespace rondo::detail {

/// The applicants that have been taken out of a lobby. They are hung up on in the end, so that any who were not
/// admitted apply again.
class applicant_list {
 public:
  explicit applicant_list(lobby& from) : applicants_(from.take_all()) {}
  applicant_list(const applicant_list&) = delete;
  applicant_list& operator=(const applicant_list&) = delete;
  ~applicant_list() {
    for (const auto& each : applicants_) each->connection.close();
  }

  std::vector<member> identities() const {
    std::vector<member> all;
    all.reserve(applicants_.size());
    for (const auto& each : applicants_) all.push_back(each->identity);
    return all;
  }

  /// Sends `news` to those that its roster has.
  void welcome_members(const welcome& news, scoped_task_group& messengers) const {
    for (const auto& each : applicants_) {
      if (std::ranges::count(news.job.members, each->identity.id, &member::id) != 0) messengers.spawn(tell(each, news));
    }
  }

 private:
  static asio::awaitable<void> tell(std::shared_ptr<lobby::waiting_applicant> newcomer, welcome news) {
    co_await send_message(newcomer->connection, news);
  }

  std::vector<std::shared_ptr<lobby::waiting_applicant>> applicants_;
};

}  // namespace rondo::detail

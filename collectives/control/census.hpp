#pragma once

#include "collectives/control/messages.hpp"

#include <algorithm>

namespace rondo::detail {

/// Who is awake, and how far each has come. A rank asks by answering a new round; every rank that hears of a round
/// answers it too, and answers spread as gossip.
class census {
 public:
  census(int rank, int size) : rank_(rank), answers_(size) {}

  std::uint32_t round() const noexcept { return answers_[rank_].round; }
  const census_answer& answer_of(int rank) const { return answers_[rank]; }
  bool has_departed(int rank) const { return answers_[rank].round == census_answer::departed; }
  bool is_complete(std::uint32_t asked) const {
    return std::ranges::all_of(answers_, [&](const census_answer& answer) { return answer.round >= asked; });
  }

  /// True if it is news.
  bool learn(const census_answer& answer) {
    if (answer.round <= answers_[answer.rank].round) return false;
    answers_[answer.rank] = answer;
    return true;
  }

 private:
  int rank_;
  std::vector<census_answer> answers_;
};

}  // namespace rondo::detail

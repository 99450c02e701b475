#include "runtime/settings/identity.hpp"

#include "runtime/settings/validate.hpp"
#include "runtime/settings/values.hpp"

#include <charconv>

namespace rondo::detail {
namespace {

/// The variables in which a launcher gives this process its place.
struct rank_claim {
  rondo::launcher launcher;
  variable rank;
  variable size;
};

/// A batch script, an salloc shell and an adopted ssh session carry Slurm's variables too, but only one of them runs.
bool inside_slurm_step(const environment& source) {
  // Slurm numbers those pseudo-steps down from 2^32, and some versions print them as negative.
  constexpr std::uint32_t first_pseudo_step = 0xffff'fff0;
  std::optional<variable> step = source.find("SLURM_STEP_ID");
  if (!step) step = source.find("SLURM_STEPID");
  if (!step) return false;
  std::uint32_t id = first_pseudo_step;
  std::from_chars(step->value.begin(), step->value.end(), id);
  return id < first_pseudo_step;
}

/// Each launcher may run under a later one, whose variables it passes on, so the first that is present wins.
std::optional<rank_claim> find_launcher_claim(const environment& source) {
  std::optional<rank_claim> claim;
  const auto consider = [&](launcher candidate, std::string_view rank_name, std::string_view size_name) {
    const auto rank = source.find(rank_name);
    const auto size = source.find(size_name);
    if (!claim && rank && size) claim = {candidate, *rank, *size};
  };
  if (source.find("MASTER_ADDR")) consider(launcher::torchrun, "RANK", "WORLD_SIZE");
  consider(launcher::pmix, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE");
  // On Cray systems, Slurm sets PMI's variables but offers no connection.
  const auto value_of = [&](std::string_view name) { return source.find(name).value_or(variable()).value; };
  const bool is_slurms_own =
      inside_slurm_step(source) && value_of("PMI_RANK") == value_of("SLURM_PROCID") &&
      (value_of("PMI_SIZE") == value_of("SLURM_STEP_NUM_TASKS") || value_of("PMI_SIZE") == value_of("SLURM_NTASKS"));
  if (source.find("PMI_FD") || !is_slurms_own) consider(launcher::pmi, "PMI_RANK", "PMI_SIZE");
  if (inside_slurm_step(source)) {
    const bool offers_pmix = value_of("PMIX_NAMESPACE").starts_with("slurm.pmix");
    for (const std::string_view size_name : {"SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"})
      consider(offers_pmix ? launcher::pmix : launcher::slurm, "SLURM_PROCID", size_name);
  }
  return claim;
}

void accept_claim(const rank_claim& claim, options& settings) {
  settings.size = parse_integer(claim.size, 1, max_ranks);
  settings.rank = parse_integer(claim.rank, 0, settings.size - 1);
  settings.launcher = claim.launcher;
}

}  // namespace

void read_identity(const environment& source, options& settings) {
  const std::optional<rank_claim> claim = find_launcher_claim(source);
  const auto rank = source.find("RONDO_RANK");
  const auto size = source.find("RONDO_SIZE");
  if (rank && size) {
    accept_claim({launcher::none, {rank->name, without_quotes(rank->value)}, {size->name, without_quotes(size->value)}},
                 settings);
    // A launcher that numbers the ranks otherwise runs some other job, and knows nothing of this one's root.
    if (claim && without_blanks(claim->rank.value) == std::to_string(settings.rank) &&
        without_blanks(claim->size.value) == std::to_string(settings.size)) {
      settings.launcher = claim->launcher;
    }
  } else if (rank) {
    reject_setting(*rank, "RONDO_SIZE must be set with it");
  } else if (size) {
    reject_setting(*size, "RONDO_RANK must be set with it");
  } else if (claim) {
    accept_claim(*claim, settings);
  }
}

}  // namespace rondo::detail

#pragma once

namespace rondo_run {

/// `rondo-run --agent`: runs one host's ranks as the messages on standard input say, and kills them if those cease.
/// Returns its exit status.
int run_agent();

}  // namespace rondo_run

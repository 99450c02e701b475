#pragma once

#include <rondo/rondo.hpp>

#include <CLI/CLI.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <fmt/core.h>

namespace apps {

namespace asio = boost::asio;

/// `--rank`, `--size` and `--root`, which override the environment.
class job_flags {
 public:
  explicit job_flags(CLI::App& app) {
    CLI::Option* const rank =
        app.add_option("--rank", rank_, "This process's rank (else RONDO_RANK, or the launcher's)");
    CLI::Option* const size =
        app.add_option("--size", size_, "The number of ranks (else RONDO_SIZE, or the launcher's)");
    app.add_option("--root", root_, "HOST:PORT where rank 0 listens (else RONDO_ROOT, or found through the launcher)");
    rank->needs(size)->check(CLI::NonNegativeNumber);
    size->needs(rank)->check(CLI::PositiveNumber);
  }

  /// The size is 0 if neither the flags nor the environment describe a job.
  rondo::options options(rondo::options defaults = {}) const {
    defaults.size = 0;
    rondo::options settings = rondo::options::from_environment(std::move(defaults));
    if (size_ > 0) {
      settings.rank = rank_;
      settings.size = size_;
    }
    if (!root_.empty()) settings.root = root_;
    if (settings.size == 0 && !settings.root.empty()) {
      throw rondo::error(rondo::errc::invalid_setting,
                         "a root is given, but no rank: pass --rank and --size, or set RONDO_RANK and RONDO_SIZE");
    }
    return settings;
  }

 private:
  int rank_ = 0;
  int size_ = 0;
  std::string root_;
};

/// Runs `body` on an `io_context` of its own, and returns or throws what it does.
inline bool run_alone(asio::awaitable<bool> body) {
  asio::io_context io(1);
  bool succeeded = false;
  asio::co_spawn(io, std::move(body), [&](const std::exception_ptr& thrown, bool result) {
    if (thrown) std::rethrow_exception(thrown);
    succeeded = result;
  });
  io.run();
  return succeeded;
}

/// The whole of a `main`: `program` declares its flags on the app that it gets, and then calls `parse`.
template <class Program>
int guarded_main(const char* name, const char* purpose, int argc, char** argv, Program program) noexcept try {
  CLI::App app(purpose, name);
  app.set_version_flag("--version", std::string(name) + " " RONDO_VERSION_STRING);
  try {
    return program(app, [&] { app.parse(argc, argv); }) ? 0 : 1;
  } catch (const CLI::ParseError& usage) {
    return app.exit(usage) == 0 ? 0 : 2;
  }
} catch (const std::exception& trouble) {
  std::fputs((std::string(name) + ": " + trouble.what() + "\n").c_str(), stderr);
  return 1;
}

/// Accepts `64`, `4K`, `16MiB`, `1G`.
inline CLI::Validator byte_count() {
  const CLI::Validator no_sign(
      [](const std::string& text) { return text.starts_with('-') ? "a size cannot be negative" : ""; }, "");
  return (no_sign & CLI::AsSizeValue(/*kb_is_1000=*/false)).description("BYTES");
}

}  // namespace apps

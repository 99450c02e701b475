// rondo_torch._native

#include "apps/torch/backend/backend.hpp"
#include "apps/torch/backend/waiting.hpp"

#include <pybind11/chrono.h>
#include <pybind11/stl.h>
#include <torch/csrc/utils/pybind.h>

namespace rondo_torch {
namespace {

namespace py = pybind11;

c10::intrusive_ptr<backend> unformed(group_setup given) {
  return c10::make_intrusive<backend>(std::move(given), nullptr);
}

// PyTorch files the result under Gloo, which DDP must then be kept from believing.
c10::intrusive_ptr<c10d::Backend> guard_ddp_and_shrink(
    backend& whole, const std::vector<std::int64_t>& excluded, int flags,
    const std::optional<c10::intrusive_ptr<c10d::Backend::Options>>& opts) {
  py::module_::import("rondo_torch._ddp").attr("guard_logger")();
  const py::gil_scoped_release no_gil;
  return whole.shrink(excluded, flags, opts.value_or(nullptr));
}

void leave_groups(const std::optional<std::string>& abort_reason) {
  // A process may be exiting after an error that we cannot see, and then its operations may never be matched.
  constexpr std::chrono::seconds patience(10);
  if (wait_interruptibly([&](auto until) { return leave_all(abort_reason, until); }, clock::now() + patience)) return;
  wait_interruptibly([](auto until) { return leave_all("it exited with operations unfinished", until); });
}

}  // namespace
}  // namespace rondo_torch

// NOLINTNEXTLINE: the macro is pybind11's.
PYBIND11_MODULE(_native, module) {
  using namespace rondo_torch;
  using no_gil = py::call_guard<py::gil_scoped_release>;
  py::class_<group_setup>(module, "GroupSetup", py::module_local())
      .def(py::init<std::string, c10::intrusive_ptr<c10d::Store>, int, int, std::chrono::milliseconds,
                    std::vector<std::uint64_t>, bool>());
  py::class_<backend, c10d::Backend, c10::intrusive_ptr<backend>>(module, "RondoBackend")
      .def_static("join", &backend::join, no_gil())
      .def_static("unformed", &unformed)
      // PyTorch 2.11 expects these two of Gloo's class.
      .def_property_readonly("options", &backend::getBackendOptions)
      .def("_set_default_timeout", &backend::setTimeout)
      .def("is_formed", &backend::is_formed)
      .def("subgroup", &backend::subgroup, no_gil())
      .def("shrink", &guard_ddp_and_shrink, py::arg("ranks_to_exclude"), py::arg("shrink_flags") = 0,
           py::arg("opts_override") = py::none())
#ifdef C10D_BACKEND_HAS_RECONFIGURE
      .def("recover", &backend::recover, no_gil())
#endif
      // With a `device_id`, PyTorch has the ranks that a new group leaves out call this. They need do nothing.
      .def("perform_nocolor_split", [](const backend&, const py::object&) {});
  module.def("abort_work", &c10d::Work::abort);  // For the tests, since PyTorch offers it only in C++.
  module.def("leave_all", &leave_groups);
  module.def("watch_for_interrupts", &watch_for_interrupts);
}

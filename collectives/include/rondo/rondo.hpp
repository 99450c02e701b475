#pragma once

#include <rondo/communicator.hpp>
#include <rondo/context.hpp>
#include <rondo/interface.hpp>
#include <rondo/join.hpp>
#include <rondo/rdma.hpp>
#include <rondo/socket.hpp>
#include <rondo/version.hpp>
#include <rondo/when_all.hpp>

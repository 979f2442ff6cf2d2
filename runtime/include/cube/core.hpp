#pragma once

// The language and the runtime, without the standard library.

#include <cube/dsl/control.hpp>
#include <cube/dsl/convert.hpp>
#include <cube/dsl/math.hpp>
#include <cube/dsl/topology.hpp>
#include <cube/dsl/vector.hpp>
#include <cube/runtime/launch.hpp>

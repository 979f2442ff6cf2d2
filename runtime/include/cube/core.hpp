#pragma once

// The language and the runtime, without the standard library.

#include <cube/dsl/async.hpp>
#include <cube/dsl/complex.hpp>
#include <cube/dsl/constant.hpp>
#include <cube/dsl/control.hpp>
#include <cube/dsl/convert.hpp>
#include <cube/dsl/float_parts.hpp>
#include <cube/dsl/function.hpp>
#include <cube/dsl/hints.hpp>
#include <cube/dsl/math.hpp>
#include <cube/dsl/matrix.hpp>
#include <cube/dsl/output.hpp>
#include <cube/dsl/plane.hpp>
#include <cube/dsl/role.hpp>
#include <cube/dsl/switch.hpp>
#include <cube/dsl/sync.hpp>
#include <cube/dsl/topology.hpp>
#include <cube/dsl/variant.hpp>
#include <cube/dsl/vector.hpp>
#include <cube/runtime/autotune.hpp>
#include <cube/runtime/dlpack.hpp>
#include <cube/runtime/launch.hpp>
#include <cube/runtime/tensor.hpp>
#include <cube/runtime/tensor_map.hpp>

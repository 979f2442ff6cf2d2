#pragma once

// Sorting, selecting, gathering, and reductions with your own operator. Kernels often have these
// names, so cube.hpp leaves them out.

#include <cube/cube.hpp>
#include <cube/stdlib/cube_scan.hpp>
#include <cube/stdlib/fold.hpp>
#include <cube/stdlib/gather.hpp>
#include <cube/stdlib/select.hpp>
#include <cube/stdlib/sort.hpp>

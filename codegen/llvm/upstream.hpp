#pragma once

// The headers that the emitters need; also their precompiled header.

#include "ir/upstream.hpp"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

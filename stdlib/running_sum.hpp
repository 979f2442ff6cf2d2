#pragma once

#include <cube/core.hpp>

namespace cube::detail {

/// `high + part`, rounded, in `high`; gives what the rounding lost (Knuth's two-sum). That goes
/// into the next part, so a sum's error does not grow with the number of its parts.
template <class S>
Var<S> add_part(Var<S>& high, const Var<S>& part) {
  const Var<S> old = high;
  high = old + part;
  if constexpr (is_real(dtype_of<S>)) {
    const Var<S> taken = high - old;
    const Var<S> lost = (old - (high - taken)) + (part - taken);
    return select(isfinite(lost), lost, 0);
  } else {
    return part * 0;
  }
}

} // namespace cube::detail

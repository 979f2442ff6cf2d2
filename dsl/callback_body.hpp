#pragma once

#include <cube/dsl/control.hpp>

namespace cube::detail {

/// Traces `call`, which calls a user's function at `where`. The builder has it repeated, and
/// refuses it if that shows a host variable changing.
template <class Call>
void trace_function(Where where, Call call) {
  class Body : public BodyPasses {
  public:
    explicit Body(Where at) : BodyPasses(Construct::callback_body, at) {
      if (!enter()) next();
    }
    void next() { (void)leave(); }
  };
  for (Body body(where); body.more(); body.next()) call();
}

} // namespace cube::detail

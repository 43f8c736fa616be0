// Independent jobs on all of the machine's cores.
#pragma once

#include <cstddef>
#include <functional>

namespace pirc {

// Calls `job` with each index below `count`. If calls throw, so does this, as the first of them.
void parallelFor(size_t count, const std::function<void(size_t)>& job);

}  // namespace pirc

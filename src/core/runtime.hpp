// Process-wide settings.
#pragma once

namespace ftorch {

// Lowers the thread count to `most`, unless the user has chosen one.
void limit_default_threads(int most);

}  // namespace ftorch

/* Handles, errors, devices and the settings of the process. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
#define FTORCH_BEGIN_DECLARATIONS _Pragma("GCC visibility push(default)") extern "C" {
#define FTORCH_END_DECLARATIONS \
  }                             \
  _Pragma("GCC visibility pop")
#else
#define FTORCH_BEGIN_DECLARATIONS
#define FTORCH_END_DECLARATIONS
#endif

FTORCH_BEGIN_DECLARATIONS

typedef enum {
  FTORCH_OK = 0,
  FTORCH_BAD_ARGUMENT = 1,
  FTORCH_BAD_HANDLE = 2,
  FTORCH_FILE_ERROR = 3,
  FTORCH_OUT_OF_MEMORY = 4,
  FTORCH_TORCH_ERROR = 5,
} ftorch_status;

enum {
  FTORCH_ABSENT = -1,
  FTORCH_MAX_RANK = 15,
};

/* FTORCH_ABSENT, 0 or 1. */
typedef int32_t ftorch_flag;

/* The thread's last failure as "function: cause", and the cause alone. */
const char* ftorch_error_message(void);
const char* ftorch_error_cause(void);

/* Frees a handle of any type. NULL and stale handles are ignored. */
void ftorch_release(void* handle);
int64_t ftorch_live_handles(void);

ftorch_status ftorch_manual_seed(int64_t seed);
ftorch_status ftorch_set_num_threads(int32_t count);
ftorch_status ftorch_get_num_threads(int32_t* count);

enum {
  FTORCH_CPU = 0,
  FTORCH_CUDA = 1,
  FTORCH_XPU = 12,
  FTORCH_MPS = 13,
};

typedef struct {
  int32_t device_type;
  int32_t device_index; /* FTORCH_ABSENT: the first device of the type */
} ftorch_device;

FTORCH_END_DECLARATIONS

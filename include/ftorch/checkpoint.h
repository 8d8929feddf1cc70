/* Checkpoints. pages/checkpoints.md gives the format. */
#pragma once

#include "ema.h"
#include "samples.h"
#include "scheduler.h"

FTORCH_BEGIN_DECLARATIONS

/* What to save or restore. Any handle may be NULL. */
typedef struct {
  ftorch_model model;
  ftorch_tree module; /* the state_dict of a network that the caller runs, in place of a model */
  ftorch_optim optim;
  ftorch_scheduler scheduler;
  ftorch_ema ema;
  ftorch_tree tree;
  ftorch_sample_buffer buffer;
  int64_t step;
  /* The size of the caller's integer, 32 or 64, or 0 for no step. A load that is given
   * FTORCH_ABSENT sets 64 or 0, by whether the checkpoint has a step. */
  int32_t step_bits;
} ftorch_checkpoint_parts;

/* Replaces the file at `path` in one step, once the new content is on disk. */
ftorch_status ftorch_checkpoint_save(const char* path, const ftorch_checkpoint_parts* parts);
/* The file's bytes, as an int8 vector. */
ftorch_status ftorch_checkpoint_save_bytes(ftorch_tensor* target,
                                           const ftorch_checkpoint_parts* parts);
/* By default the random state is restored along with an optimizer. */
ftorch_status ftorch_checkpoint_load(const char* path, ftorch_checkpoint_parts* parts,
                                     ftorch_flag restore_random);
ftorch_status ftorch_checkpoint_load_bytes(const void* bytes, int64_t count,
                                           ftorch_checkpoint_parts* parts,
                                           ftorch_flag restore_random);

/* Every tensor of a checkpoint, under the name that it has in the file. */
ftorch_status ftorch_checkpoint_read(ftorch_tree* tree, const char* path);
ftorch_status ftorch_checkpoint_write(ftorch_tree tree, const char* path);

FTORCH_END_DECLARATIONS

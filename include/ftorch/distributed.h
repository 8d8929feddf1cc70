/* Data-parallel training. The core links no MPI: it reaches the other ranks through a transport,
 * which the Fortran module ftorch_mpi and the Python package each make from a communicator. */
#pragma once

#include "optim.h"

FTORCH_BEGIN_DECLARATIONS

/* What a transport is asked to do. Collectives are in place, and their root is rank 0. */
enum {
  FTORCH_LINK_OPEN = 0,         /* duplicate the communicator, and set `rank` and `size` */
  FTORCH_LINK_CLOSE = 1,        /* the last request, made even if opening failed */
  FTORCH_LINK_SUM = 2,          /* MPI_Iallreduce */
  FTORCH_LINK_SUM_AND_WAIT = 3, /* MPI_Allreduce */
  FTORCH_LINK_BROADCAST = 4,    /* MPI_Ibcast of bytes */
  FTORCH_LINK_GATHER = 5,       /* MPI_Igather of bytes */
  FTORCH_LINK_TEST = 6,         /* MPI_Test, which sets `is_done` */
};

/* A transport returns 0, MPI's error code, or one of these. */
enum {
  FTORCH_LINK_NOT_RUNNING = -1,
  FTORCH_LINK_NULL_COMMUNICATOR = -2,
  FTORCH_LINK_INTERCOMMUNICATOR = -3,
  FTORCH_LINK_INTERRUPTED = -4,
};

enum {
  FTORCH_LINK_SLOTS = 4,
};

typedef struct {
  int32_t operation;
  int32_t slot; /* which of the transport's MPI requests, from 0 */
  void* buffer;
  int32_t count; /* of elements from each rank */
  int32_t width; /* of an element in bytes: 1, or 4 or 8 for the reals of a sum */
  int32_t rank;
  int32_t size;
  bool is_done;
} ftorch_link_request;

typedef int32_t (*ftorch_link_function)(void* context, ftorch_link_request* request);

typedef struct {
  ftorch_link_function run;
  void* context;
  const char* library; /* a loaded file that links MPI, or NULL if the program does */
} ftorch_transport;

/* Every function below that takes a transport is collective, and closes it when it has no more use
 * for it. A collective call that fails on one rank fails on all. */

/* Gives every rank the parameters and state of rank 0. From then on the optimizer's steps,
 * clipping, changes of options, groups and bounds, and checkpoints are collective. */
ftorch_status ftorch_optim_distribute(ftorch_optim optim, const ftorch_transport* transport,
                                      const int32_t* optional_reduction,
                                      const int32_t* optional_bucket_bytes,
                                      ftorch_flag shared_memory, ftorch_flag device_buffers);

/* This rank's number among those on its node, and the device of a type that falls to it. */
ftorch_status ftorch_mpi_local_rank(const ftorch_transport* transport, int32_t* rank);
ftorch_status ftorch_mpi_device_index(const ftorch_transport* transport,
                                      const int32_t* optional_device_type, int32_t* index);

/* The rest also take an optimizer that is not distributed, as one of a single rank. */

/* The weight of this rank in means. It is checked by the next collective call. */
ftorch_status ftorch_optim_set_sample_count(ftorch_optim optim, double count);
/* Collective. Combines the ranks' gradients now, which clipping or the step would otherwise do. */
ftorch_status ftorch_optim_reduce_gradients(ftorch_optim optim);
/* Collective. Combines a number, such as the loss, as gradients are combined. */
ftorch_status ftorch_optim_reduce_value(ftorch_optim optim, double* value);
/* Collective. Averages the tensors that the optimizer doesn't hold, such as batch-norm statistics.
 */
ftorch_status ftorch_optim_average_buffers(ftorch_optim optim, ftorch_model model);
ftorch_status ftorch_optim_average_tree(ftorch_optim optim, ftorch_tree tree);

FTORCH_END_DECLARATIONS

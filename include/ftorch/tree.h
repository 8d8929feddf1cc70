/* Parameter trees: tensors with dotted names, in the order in which they were added. */
#pragma once

#include "model.h"

FTORCH_BEGIN_DECLARATIONS

typedef struct ftorch_tree_s* ftorch_tree;

/* If `tree` points to NULL, these give it a new tree. The tree holds the tensors themselves. */
ftorch_status ftorch_tree_add_tensor(ftorch_tree* tree, const char* name, ftorch_tensor tensor);
/* Binds the array, which is trainable by default if it is real. */
ftorch_status ftorch_tree_add_array(ftorch_tree* tree, const char* name, const ftorch_array* array,
                                    ftorch_flag requires_grad);
/* With an empty name, the members keep their own names. */
ftorch_status ftorch_tree_add_tree(ftorch_tree* tree, const char* name, ftorch_tree branch);
ftorch_status ftorch_tree_add_model(ftorch_tree* tree, const char* name, ftorch_model model);
/* A new tree, whose names are the positions counted from 0. */
ftorch_status ftorch_tree_from_tensors(ftorch_tree* tree, const ftorch_tensor tensors[],
                                       int32_t count);

/* The number of tensors, and of all their elements. */
ftorch_status ftorch_tree_count(ftorch_tree tree, int32_t* count);
ftorch_status ftorch_tree_size(ftorch_tree tree, int64_t* size);
/* `index` is counted from `base`. */
ftorch_status ftorch_tree_name(ftorch_tree tree, int32_t index, int32_t base, const char** name);
/* A new handle to the tensor itself, or a new tree of the tensors below `name`. */
ftorch_status ftorch_tree_get_tensor(ftorch_tensor* tensor, ftorch_tree tree, const char* name);
ftorch_status ftorch_tree_get_branch(ftorch_tree* branch, ftorch_tree tree, const char* name);

/* Between the values or gradients and one vector, in which each tensor is row-major. */
ftorch_status ftorch_tree_pack(ftorch_tensor* target, ftorch_tree tree, ftorch_flag gradients);
ftorch_status ftorch_tree_unpack(ftorch_tree tree, ftorch_tensor flat, ftorch_flag gradients);
/* Stores the gradients of `loss` into a tree with the same names, or into a new one if `gradients`
 * points to NULL. The tensors' own gradients stay as they are. */
ftorch_status ftorch_tree_grad(ftorch_tree* gradients, ftorch_tree tree, ftorch_tensor loss,
                               double* value);

FTORCH_END_DECLARATIONS

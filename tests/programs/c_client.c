/* The ABI from plain C: one training step, and the ways that a handle can be wrong. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ftorch.h"

#define EXPECT(condition)                                                       \
  if (!(condition)) {                                                           \
    printf("line %d: %s (%s)\n", __LINE__, #condition, ftorch_error_message()); \
    exit(2);                                                                    \
  }

int main(void) {
  double weights[2] = {3, -1};
  const ftorch_array array = {weights, FTORCH_FLOAT64, 1, {2}, {sizeof(double)}, false};
  const ftorch_device cpu = {FTORCH_CPU, FTORCH_ABSENT};
  const ftorch_option rate = {"learning_rate", 0.25}, misspelt = {"lr", 0.25};
  ftorch_tensor w = NULL, square = NULL, loss = NULL;
  ftorch_optim optimizer = NULL;
  double value = 0;

  EXPECT(ftorch_tensor_from_array(&w, &array, NULL, NULL, &cpu, 1) == FTORCH_OK);
  EXPECT(ftorch_optim_create(&optimizer, FTORCH_OPTIM_SGD, &w, 1, &misspelt, 1) ==
         FTORCH_BAD_ARGUMENT);
  EXPECT(optimizer == NULL && strstr(ftorch_error_cause(), "unknown option 'lr'"));
  EXPECT(ftorch_optim_create(&optimizer, FTORCH_OPTIM_SGD, &w, 1, &rate, 1) == FTORCH_OK);
  EXPECT(ftorch_tensor_binary(&square, FTORCH_BINARY_MUL, w, w) == FTORCH_OK);
  EXPECT(ftorch_tensor_unary(&loss, FTORCH_UNARY_SUM, square) == FTORCH_OK);
  EXPECT(ftorch_tensor_backward(loss, FTORCH_ABSENT) == FTORCH_OK);
  EXPECT(ftorch_optim_step(optimizer) == FTORCH_OK);
  EXPECT(weights[0] == 3 - 0.25 * 2 * 3 && weights[1] == -1 + 0.25 * 2);

  EXPECT(ftorch_tensor_item(loss, NULL) == FTORCH_BAD_ARGUMENT);
  EXPECT(ftorch_tensor_item(NULL, &value) == FTORCH_BAD_HANDLE);
  EXPECT(ftorch_tensor_item((ftorch_tensor)weights, &value) == FTORCH_BAD_HANDLE);
  EXPECT(ftorch_tensor_item((ftorch_tensor)optimizer, &value) == FTORCH_BAD_HANDLE);
  EXPECT(!strcmp(ftorch_error_message(),
                 "ftorch_tensor_item: the tensor is an optimizer, not a tensor"));
  ftorch_release(loss);
  ftorch_release(loss);
  EXPECT(ftorch_tensor_item(loss, &value) == FTORCH_BAD_HANDLE);

  ftorch_release(w);
  ftorch_release(square);
  ftorch_release(optimizer);
  EXPECT(ftorch_live_handles() == 0);
  return 0;
}

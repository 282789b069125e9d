/* A peer that rewrites shared memory. It knows no layout: it finds the words that matter by their not being 0. */
#pragma once

#include "fuzz/harness/input.h"

void scribble(struct input *input, int memory_fd);

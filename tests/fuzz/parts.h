/* The parts of the frames target that have files of their own. */
#pragma once

#include "fuzz/harness/input.h"

void play_mapped_io(struct input *input);
void play_datagrams(struct input *input);

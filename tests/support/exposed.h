/* Reading and writing memory that a peer also accesses. The ordering runs through another process, where
 * ThreadSanitizer cannot follow it, so these accesses are hidden from ThreadSanitizer. */
#pragma once

#include <stddef.h>
#include <stdint.h>

void copy_exposed(void *to, const void *from, size_t size);
void fill_exposed(void *memory, uint8_t value, size_t size);
void expect_filled(const void *memory, uint8_t value, size_t size);
/* Spins, calling nothing of the library's, until the byte holds this value. What was written before it is then
 * visible. */
void await_byte(const void *byte, uint8_t value);

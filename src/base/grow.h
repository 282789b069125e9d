/* Arrays that grow on demand. */
#pragma once

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* Makes `index` valid in the array whose pointer is at `array_pointer`. New elements are zeros. False if there is no
 * memory. */
static inline bool grow_to_hold(void *array_pointer, size_t *capacity, size_t element_size, size_t index)
{
	char *array;
	if (index < *capacity)
		return true;
	size_t wanted = 2 * index + 1;
	memcpy(&array, array_pointer, sizeof array);
	if (!(array = reallocarray(array, wanted, element_size)))
		return false;
	memset(array + *capacity * element_size, 0, (wanted - *capacity) * element_size);
	memcpy(array_pointer, &array, sizeof array);
	*capacity = wanted;
	return true;
}

/* In a process that has closed descriptor 1 or 2, the next file to be opened gets that number, and
 * with it whatever anyone prints. */
#ifndef STW_BASE_DESCRIPTORS_H
#define STW_BASE_DESCRIPTORS_H

/* Opens /dev/null in place of each standard descriptor that is closed. This also happens as the
 * library is loaded, before the program or an engine opens a file. Thread-safe. */
void stw_fill_standard_descriptors(void);

#endif

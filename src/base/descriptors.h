/* Keeps descriptors 0 to 2 occupied. If a process has closed 1 or 2, the next file to be opened
 * gets that number, and then receives whatever anyone prints. */
#ifndef STW_BASE_DESCRIPTORS_H
#define STW_BASE_DESCRIPTORS_H

/* Opens /dev/null in place of each standard descriptor that is closed. This also happens as the
 * library is loaded, before the program or an engine opens a file. Thread-safe. */
void stw_fill_standard_descriptors(void);

#endif

#ifndef STW_BASE_PROCESS_AGE_H
#define STW_BASE_PROCESS_AGE_H

/* Real seconds since the process started, which an exec does not reset. If the kernel does not
 * tell, they count from the loading of the library. Thread-safe. */
double stw_process_age(void);

#endif

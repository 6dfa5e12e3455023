/* Calls into code that is not the library's, which may fail without leaving a message. */
#ifndef FOVEA_ERROR_H
#define FOVEA_ERROR_H

#include <fovea/base.h>

/* Evaluates to the status of `call`. A failure that set no message gets one that names `who`, such as "the kernel", so
 * that an earlier failure's never stands in for it. */
#define FV_CALL_OUT(who, call)                                                                                         \
    __extension__({                                                                                                    \
        const uint64_t fv_messages_before = fv_message_count();                                                        \
        fv_explain(call, fv_messages_before, who);                                                                     \
    })

/* How many messages this thread has set. */
uint64_t fv_message_count(void);
fv_status fv_explain(fv_status status, uint64_t messages_before, const char *who);

#endif

/* Packs and unpacks protobuf-c messages. */
#ifndef STW_BASE_PROTO_H
#define STW_BASE_PROTO_H

#include <protobuf-c/protobuf-c.h>

#include "base/memory.h"

/* Appends the encoding of `message` to `out`. */
STW_SHARED STW_MUST_USE stw_status *stw_proto_pack(const ProtobufCMessage *message,
                                                   stw_buffer *out);

/* Gives NULL, and no error, if the bytes are not a valid message. Running out of memory is an
 * error, so that it is not mistaken for damage. */
STW_MUST_USE stw_status *stw_proto_unpack(const ProtobufCMessageDescriptor *type, stw_bytes bytes,
                                          ProtobufCMessage **out);

/* Frees what an unpack function returned, or nothing for NULL. */
STW_SHARED void stw_proto_free(void *message);

/* For a bytes field of a message that will only be packed. */
static inline ProtobufCBinaryData stw_proto_bytes(const void *data, size_t size) {
    return (ProtobufCBinaryData){size, (uint8_t *)data};
}

#endif

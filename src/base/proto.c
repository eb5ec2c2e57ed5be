#include "base/proto.h"

stw_status *stw_proto_pack(const ProtobufCMessage *message, stw_buffer *out) {
    STW_TRY(STW_RESERVE(out, protobuf_c_message_get_packed_size(message) + 1));
    out->count += protobuf_c_message_pack(message, out->items + out->count);
    return NULL;
}

void stw_proto_free(void *message) {
    if (message) protobuf_c_message_free_unpacked(message, NULL);
}

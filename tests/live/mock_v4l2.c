/* Preloaded, it makes a plain file answer FFmpeg as a USB camera of 64x48 does: raw at 5 frames/s and, if FRAME names
 * a JPEG file, compressed at 15 or 30. It stalls while the file `stall` exists. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/videodev2.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

enum { WIDTH = 64, HEIGHT = 48, BUFFER_BYTES = 65536, BUFFERS = 32 };
static unsigned format = V4L2_PIX_FMT_YUYV, rate = 5, frames;
static double due;

static int fail(int number) { errno = number; return -1; }

static int dequeue(int device, struct v4l2_buffer *buffer) {
    static char frame[BUFFER_BYTES];
    struct timespec now;
    for (;; usleep(1000)) {
        clock_gettime(CLOCK_MONOTONIC, &now);
        if (access("stall", F_OK) && now.tv_sec + now.tv_nsec / 1e9 >= due) break;
        if (fcntl(device, F_GETFL) & O_NONBLOCK) return fail(EAGAIN);
    }
    due = now.tv_sec + now.tv_nsec / 1e9 + 1.0 / rate;
    buffer->index = frames++ % BUFFERS;
    buffer->timestamp = (struct timeval){now.tv_sec, now.tv_nsec / 1000};
    buffer->bytesused = WIDTH * HEIGHT * 2;
    if (format == V4L2_PIX_FMT_MJPEG) {
        int file = open(getenv("FRAME"), O_RDONLY);
        buffer->bytesused = read(file, frame, sizeof frame);
        close(file);
    }
    return pwrite(device, frame, buffer->bytesused, buffer->index * BUFFER_BYTES) < 0 ? -1 : 0;
}

int ioctl(int device, unsigned long request, ...) {
    va_list list;
    va_start(list, request);
    void *given = va_arg(list, void *);
    va_end(list);
    if (_IOC_TYPE(request) != 'V') return ((int (*)(int, unsigned long, void *))dlsym(RTLD_NEXT, "ioctl"))(device, request, given);
    struct v4l2_pix_format *pixels = &((struct v4l2_format *)given)->fmt.pix;
    struct v4l2_captureparm *timing = &((struct v4l2_streamparm *)given)->parm.capture;
    struct v4l2_buffer *buffer = given;
    switch ((unsigned)request) {
    case VIDIOC_QUERYCAP:
        ((struct v4l2_capability *)given)->capabilities = V4L2_CAP_VIDEO_CAPTURE | V4L2_CAP_STREAMING;
        return 0;
    case VIDIOC_G_INPUT:
        return *(int *)given = 0;
    case VIDIOC_S_FMT: /* a driver answers a format that it lacks with one that it has */
        format = pixels->pixelformat == V4L2_PIX_FMT_MJPEG && getenv("FRAME") ? V4L2_PIX_FMT_MJPEG : V4L2_PIX_FMT_YUYV;
        rate = format == V4L2_PIX_FMT_MJPEG ? 15 : 5;
        /* fall through */
    case VIDIOC_G_FMT:
        *pixels = (struct v4l2_pix_format){WIDTH, HEIGHT, format, V4L2_FIELD_NONE};
        return 0;
    case VIDIOC_S_PARM:
        if (format == V4L2_PIX_FMT_MJPEG && timing->timeperframe.denominator > 22 * timing->timeperframe.numerator) rate = 30;
        /* fall through */
    case VIDIOC_G_PARM:
        timing->capability = V4L2_CAP_TIMEPERFRAME;
        timing->timeperframe = (struct v4l2_fract){1, rate};
        return 0;
    case VIDIOC_REQBUFS:
        ((struct v4l2_requestbuffers *)given)->count = BUFFERS;
        return ftruncate(device, BUFFERS * BUFFER_BYTES);
    case VIDIOC_QUERYBUF:
        buffer->length = BUFFER_BYTES;
        buffer->m.offset = buffer->index * BUFFER_BYTES;
        return 0;
    case VIDIOC_DQBUF:
        return dequeue(device, buffer);
    case VIDIOC_ENUMINPUT: case VIDIOC_QBUF: case VIDIOC_STREAMON: case VIDIOC_STREAMOFF:
        return 0;
    }
    return fail(ENOTTY);
}

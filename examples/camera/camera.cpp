// Prints what a module from `--frame nv12:HxW --detect` finds in the frames on standard input: camera MODULE.kiln
#include <cstdio>
#include <kiln.hpp>

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: camera MODULE.kiln < FRAMES.nv12");
  const kiln::Model model(argv[1]);
  const kiln_frame_info* info = model.frame();
  if (!info || info->format != KILN_NV12 || !model.metadata("kiln.detect"))
    throw std::runtime_error("compile the module with --frame nv12:HxW and --detect");
  kiln::Session session(model);

  // V4L2 or GStreamer would give each plane's address and pitch.
  const size_t pitch = info->width;
  const size_t luma_bytes = pitch * info->height;
  std::vector<uint8_t> pixels(luma_bytes * 3 / 2);
  const kiln_frame frame = {info->height, info->width, {{pixels.data(), pitch}, {&pixels[luma_bytes], pitch}}};

  for (int number = 0; std::fread(pixels.data(), pixels.size(), 1, stdin) == 1; ++number) {
    session.run({frame});
    const kiln::Span<const float> boxes = session.output<float>(0);
    for (const float* box = boxes.begin(); box != boxes.end(); box += 6) {
      std::printf("frame %d: %s %.2f from (%.0f, %.0f) to (%.0f, %.0f)\n", number,
                  model.label(static_cast<size_t>(box[5]), "object"), box[4], box[0], box[1], box[2], box[3]);
    }
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}

// Quantizes every float matrix of a model, reads it back through a view, and prints what that cost
// and lost.

#include "measure.hpp"
#include "pieces.hpp"

#include <CLI/CLI.hpp>

#include <filesystem>
#include <iomanip>
#include <iostream>
#include <random>

namespace {

using namespace cube;
using demo::Measurement;

constexpr int name_width = 48;

/// Only the visible characters of ASCII, so that a file cannot steer the terminal.
std::string printable(std::string text) {
  std::ranges::replace_if(text, [](u8 byte) { return byte < ' ' || byte > '~'; }, '?');
  return text;
}

std::string text_of(const Shape& shape) {
  std::string text;
  for (const std::size_t dim : shape) text += (text.empty() ? "" : "x") + std::to_string(dim);
  return text;
}

using Schemes = std::vector<std::pair<std::string, QuantScheme>>;

/// Two plain schemes, and the presets.
Schemes all_schemes() {
  const QuantScheme plain = QuantScheme{}.per_block({32}, ScaleType::f16);
  Schemes schemes{{"q8s", plain.with_value(QuantValue::q8s)},
                  {"q4f", plain.with_value(QuantValue::q4f)}};
  for (const auto& preset : QuantScheme::presets()) schemes.push_back(preset);
  return schemes;
}

Schemes schemes_named(const std::string& wanted) {
  Schemes schemes = all_schemes();
  if (wanted.empty()) return schemes;
  std::string known;
  for (const auto& [name, scheme] : schemes) {
    if (name == wanted) return {{name, scheme}};
    known += (known.empty() ? "" : ", ") + name;
  }
  throw Error("there is no scheme \"" + printable(wanted) + "\"; the schemes are " + known);
}

class Report {
public:
  Report(const Device& device, Schemes schemes)
      : device_(device), schemes_(std::move(schemes)), totals_(schemes_.size()) {}

  /// `read` is as for `for_each_piece`.
  template <class Read>
  void add(const std::string& name, const Shape& shape, Read read) {
    f32 largest = 0;
    bool is_finite = true;
    bool is_mask = true;
    demo::for_each_piece(shape, read, [&](const auto& weights, const Shape&, bool) {
      for (const auto weight : weights) {
        const auto value = static_cast<f32>(weight);
        is_finite &= std::isfinite(value);
        is_mask &= value == 0 || value == 1;
        largest = std::max(largest, std::abs(value));
      }
    });
    if (!is_finite) return pass_over("with values that are not finite in f32", name);
    if (is_mask) return pass_over("of only zeros and ones", name);

    std::vector<Measurement> results(schemes_.size());
    demo::for_each_piece(shape, read, [&](const auto& weights, const Shape& piece, bool is_whole) {
      for (std::size_t i = 0; i < schemes_.size(); ++i) {
        const Measurement part = demo::measure(device_, weights, piece, schemes_[i].second,
                                               is_whole ? std::nullopt : std::optional(largest));
        results[i] = is_whole ? part : results[i] += part;
      }
    });
    if (matrices_++ == 0) print_heading();
    for (std::size_t i = 0; i < schemes_.size(); ++i) {
      print_row(name, text_of(shape), schemes_[i].first, results[i]);
      totals_[i] += results[i];
    }
  }

  /// Weights that are quantized already are only read.
  void add_quantized(const WeightTensor& weights) {
    Format& format = formats_[weights.format_name()];
    ++format.tensors;
    format.elements += static_cast<double>(weights.size());
    format.bytes += static_cast<double>(weights.size_bytes());
    format.seconds += demo::seconds_to_read(device_, weights);
  }

  void pass_over(const std::string& reason, const std::string& name) {
    passed_over_[reason].push_back(name);
  }

  /// Gives whether there was anything to measure.
  [[nodiscard]] bool finish() const {
    for (const auto& [reason, names] : passed_over_) {
      std::cout << "Passed over " << count_of(names.size()) << ' ' << printable(reason) << ':';
      for (const std::string& name : names) std::cout << ' ' << printable(name);
      std::cout << '\n';
    }
    for (const auto& [name, format] : formats_) {
      std::cout << "Loaded " << count_of(format.tensors) << " of " << name << ": " << std::fixed
                << std::setprecision(2) << format.bytes / 1e6 << " MB, "
                << 8 * format.bytes / format.elements << " bits, read at "
                << format.bytes / 1e9 / format.seconds << " GB/s\n";
    }
    if (matrices_ != 0) print_totals();
    return matrices_ != 0 || !formats_.empty();
  }

private:
  struct Format {
    std::size_t tensors = 0;
    double elements = 0;
    double bytes = 0;
    double seconds = 0;
  };

  static std::string count_of(std::size_t tensors) {
    return std::to_string(tensors) + (tensors == 1 ? " tensor" : " tensors");
  }

  void print_totals() const {
    std::cout << '\n';
    for (std::size_t i = 0; i < schemes_.size(); ++i)
      print_row("total", count_of(matrices_), schemes_[i].first, totals_[i]);
    std::cout << '\n';
    for (const auto& [name, scheme] : schemes_) {
      std::cout << name << " is " << scheme.name() << ".\n";
      demo::inspect_as_ptx(device_, scheme);
    }
    std::cout << "\nError is the RMS error over the RMS weight. GB/s counts the bytes read and "
                 "written.\n";
  }

  void print_heading() const {
    std::cout << "Device: " << device_.name() << " (" << device_.model() << ")\n\n"
              << std::left << std::setw(name_width) << "tensor" << std::setw(12) << "shape"
              << std::setw(10) << "scheme"
              << "      MB  packed MB  bits   error  quantize GB/s  read GB/s  checksum\n";
  }

  static void print_row(const std::string& name, const std::string& shape,
                        const std::string& scheme, const Measurement& m) {
    const auto column = [](double value, int width, int digits) {
      std::cout << std::right << std::fixed << std::setw(width) << std::setprecision(digits)
                << value;
    };
    const double gigabytes = (m.original_bytes + m.quantized_bytes) / 1e9;
    std::cout << std::left << std::setw(name_width) << printable(name) + ' ' << std::setw(12)
              << shape + ' ' << std::setw(10) << scheme;
    column(m.original_bytes / 1e6, 8, 2);
    column(m.quantized_bytes / 1e6, 11, 2);
    column(8 * m.quantized_bytes / m.elements, 6, 2);
    column(m.squared_weights > 0 ? 100 * std::sqrt(m.squared_error / m.squared_weights) : 0, 7, 2);
    std::cout << '%';
    column(gigabytes / m.quantize_seconds, 15, 1);
    column(gigabytes / m.read_seconds, 11, 1);
    std::cout << "  " << std::hex << std::setfill('0') << std::setw(8) << m.checksum << std::dec
              << std::setfill(' ') << '\n';
  }

  Device device_;
  Schemes schemes_;
  std::vector<Measurement> totals_;
  std::size_t matrices_ = 0;
  std::map<std::string, Format> formats_;
  std::map<std::string, std::vector<std::string>> passed_over_;
};

/// Bell-shaped weights that are the same on every machine.
template <class F>
void add_made_up(Report& report, const char* name, const Shape& shape) {
  std::mt19937_64 random(shape[0]);
  std::vector<F> weights(shape[0] * shape[1]);
  for (F& weight : weights) {
    i32 sum = 0;
    for (const i16 part : std::bit_cast<std::array<i16, 4>>(random())) sum += part;
    weight = static_cast<F>(sum * 0x1p-20);
  }
  report.add(name, shape, [&](std::size_t begin, std::size_t end) {
    return std::vector<F>(weights.data() + begin, weights.data() + end);
  });
}

void add_model(Report& report, const Device& device, const std::string& path) {
  const ModelFile model(path);
  const std::map<std::string, DType> floats{
      {"F16", DType::f16}, {"BF16", DType::bf16}, {"F32", DType::f32}, {"F64", DType::f64}};
  std::map<std::string, const StoredTensor*> dense;
  for (const StoredTensor& tensor : model.tensors()) {
    if (floats.contains(tensor.type)) {
      dense[tensor.name] = &tensor;
    } else if (!model.has_weights(tensor.name)) {
      report.pass_over("of type " + tensor.type, tensor.name);
    }
  }
  bool has_failed = false;
  for (const std::string& name : model.weight_names()) {
    const auto found = dense.find(name);
    // bitsandbytes can keep its nibbles in a column of floats.
    if (found == dense.end() || dense.contains(name + ".quant_map")) {
      try {
        report.add_quantized(model.load(device, name));
      } catch (const Error& error) {
        // One reason is enough for a model whose layers are alike.
        if (!std::exchange(has_failed, true)) std::cerr << "cube-demo: " << error.what() << '\n';
        report.pass_over("that cannot be loaded", name);
      }
      continue;
    }
    const StoredTensor& tensor = *found->second;
    if (tensor.shape.size() < 2) {
      report.pass_over("with fewer than two axes", name);
    } else if (tensor.bytes.empty()) {
      report.pass_over("with no elements", name);
    } else {
      dispatch<f16, bf16, f32, f64>(floats.at(tensor.type), [&]<class F>(F /*zero*/) {
        report.add(name, tensor.shape, [&](std::size_t begin, std::size_t end) {
          return model.read<F>(name, begin, end);
        });
      });
    }
  }
}

} // namespace

int main(int argc, char** argv) try {
  CLI::App app("Quantizes every float matrix of a model and reads it back through a view.");
  std::string path;
  std::string device_name;
  std::string scheme_name;
  std::string kernels = "cube-kernels";
  app.add_option("MODEL", path,
                 "A GGUF or safetensors file, or a folder; without one, weights are made up");
  app.add_option("--device", device_name,
                 "cpu, cuda or vulkan; the default is CUBE_DEVICE, else the fastest present");
  app.add_option("--scheme", scheme_name, "q8s, q4f or a preset; by default all are compared");
  app.add_option("--kernels", kernels, "The folder for each kernel's IR and PTX")
      ->envname("CUBE_DUMP")
      ->capture_default_str();
  CLI11_PARSE(app, argc, argv);

  setenv("CUBE_DUMP", kernels.c_str(), 1); // NOLINT(concurrency-mt-unsafe): no other thread yet
  const Device device = device_name.empty() ? Device::open() : Device::open(device_name);
  Report report(device, schemes_named(scheme_name));
  if (path.empty()) {
    add_made_up<f32>(report, "made-up f32", {4096, 4096});
    add_made_up<bf16>(report, "made-up bf16", {8192, 2048});
    add_made_up<f16>(report, "made-up f16, odd shape", {1001, 333});
  } else {
    add_model(report, device, path);
  }
  if (!report.finish()) throw Error(printable(path) + " has no float matrix to quantize");
  std::cout << "Each kernel's IR (*.mlir) and its PTX (*.ptx), SPIR-V (*.spvasm) or assembly (*.s) "
               "are in "
            << std::filesystem::absolute(kernels).string() << '\n';
} catch (const std::exception& error) {
  std::cerr << "cube-demo: " << error.what() << '\n';
  return 1;
}

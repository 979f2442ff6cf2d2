// Quantizes every float matrix of a model, reads it back through a view, and prints what that cost
// and lost.

#include "measure.hpp"
#include "safetensors.hpp"

#include <CLI/CLI.hpp>

#include <filesystem>
#include <iomanip>
#include <iostream>
#include <random>

namespace {

using namespace cube;
using demo::Measurement;

constexpr int name_width = 48;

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
  throw Error("there is no scheme \"" + demo::printable(wanted) + "\"; the schemes are " + known);
}

class Report {
public:
  Report(const Device& device, Schemes schemes)
      : device_(device), schemes_(std::move(schemes)), totals_(schemes_.size()) {}

  template <class F>
  void add(const std::string& name, const Shape& shape, const std::vector<F>& weights) {
    if (matrices_++ == 0) print_heading();
    for (std::size_t i = 0; i < schemes_.size(); ++i) {
      const Measurement result = demo::measure(device_, weights, shape, schemes_[i].second);
      print_row(name, text_of(shape), schemes_[i].first, result);
      totals_[i] += result;
    }
  }

  [[nodiscard]] bool empty() const { return matrices_ == 0; }

  void finish() const {
    std::cout << '\n';
    for (std::size_t i = 0; i < schemes_.size(); ++i)
      print_row("total", std::to_string(matrices_) + " tensors", schemes_[i].first, totals_[i]);
    std::cout << '\n';
    for (const auto& [name, scheme] : schemes_) {
      std::cout << name << " is " << scheme.name() << ".\n";
      demo::inspect_as_ptx(device_, scheme);
    }
    std::cout << "\nError is the RMS error over the RMS weight. GB/s counts the bytes read and "
                 "written.\n";
  }

private:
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
    std::cout << std::left << std::setw(name_width) << demo::printable(name) + ' ' << std::setw(12)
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
  int matrices_ = 0;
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
  report.add(name, shape, weights);
}

void add_file(Report& report, const std::string& path) {
  demo::Safetensors file(path);
  std::map<std::string, std::vector<std::string>> passed_over;
  for (const demo::Safetensors::Entry& entry : file.entries()) {
    if (entry.shape.size() < 2) {
      passed_over["with fewer than two axes"].push_back(entry.name);
    } else if (std::count(entry.shape.begin(), entry.shape.end(), 0) != 0) {
      passed_over["with no elements"].push_back(entry.name);
    } else if (entry.dtype == "F32") {
      report.add(entry.name, entry.shape, file.read<f32>(entry));
    } else if (entry.dtype == "F16") {
      report.add(entry.name, entry.shape, file.read<f16>(entry));
    } else if (entry.dtype == "BF16") {
      report.add(entry.name, entry.shape, file.read<bf16>(entry));
    } else if (entry.dtype == "F64") {
      report.add(entry.name, entry.shape, file.read<f64>(entry));
    } else {
      passed_over["of type " + demo::printable(entry.dtype)].push_back(entry.name);
    }
  }
  for (const auto& [reason, names] : passed_over) {
    std::cout << "Passed over " << names.size() << (names.size() == 1 ? " tensor " : " tensors ")
              << reason << ':';
    for (const std::string& name : names) std::cout << ' ' << demo::printable(name);
    std::cout << '\n';
  }
  if (report.empty()) throw Error(demo::printable(path) + " has no float matrix to quantize");
}

} // namespace

int main(int argc, char** argv) try {
  CLI::App app("Quantizes every float matrix of a model and reads it back through a view.");
  std::string path;
  std::string device_name;
  std::string scheme_name;
  std::string kernels = "cube-kernels";
  app.add_option("FILE", path, "A .safetensors file; without one, weights are made up");
  app.add_option("--device", device_name,
                 "cpu, cuda or vulkan; the default is CUBE_DEVICE, else the fastest present");
  app.add_option("--scheme", scheme_name, "q8s, q4f or a preset; by default all are compared");
  app.add_option("--kernels", kernels, "The folder for each kernel's IR and PTX")
      ->envname("CUBE_DUMP")
      ->capture_default_str();
  CLI11_PARSE(app, argc, argv);

  setenv("CUBE_DUMP", kernels.c_str(), 1); // NOLINT(concurrency-mt-unsafe): no other thread yet
  Report report(device_name.empty() ? Device::open() : Device::open(device_name),
                schemes_named(scheme_name));
  if (path.empty()) {
    add_made_up<f32>(report, "made-up f32", {4096, 4096});
    add_made_up<bf16>(report, "made-up bf16", {8192, 2048});
    add_made_up<f16>(report, "made-up f16, odd shape", {1001, 333});
  } else {
    add_file(report, path);
  }
  report.finish();
  std::cout << "Each kernel's IR (*.mlir) and its PTX (*.ptx), SPIR-V (*.spvasm) or assembly (*.s) "
               "are in "
            << std::filesystem::absolute(kernels).string() << '\n';
} catch (const std::exception& error) {
  std::cerr << "cube-demo: " << error.what() << '\n';
  return 1;
}

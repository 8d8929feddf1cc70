// The JSON header of a safetensors file.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace ftorch::safetensors {

struct Header {
  struct Item {
    std::string name;
    std::string dtype;
    std::vector<int64_t> shape;
    std::vector<int64_t> data_offsets;
  };
  std::map<std::string, std::string> metadata;
  std::vector<Item> items;
};

// Fails for a name that is not UTF-8 or holds a control character.
std::string to_json(const Header& header);
// Throws for anything but a header in the form that to_json gives.
Header from_json(const std::string& json);

}  // namespace ftorch::safetensors

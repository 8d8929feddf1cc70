# Sets FTORCH_JSON_INCLUDE_DIR to the headers of nlohmann_json: the system's, conda's or Python's.
# If there are none, pip puts them in the build folder.

execute_process(
  COMMAND "${Python_EXECUTABLE}" -c "import importlib.util as u, sys; s = u.find_spec('nlohmann_json'); print(sys.prefix, *(s.submodule_search_locations if s else ()), sep=';', end='')"
  OUTPUT_VARIABLE _json_prefixes)
set(_json_download "${PROJECT_BINARY_DIR}/json")
macro(_ftorch_find_json)
  find_path(FTORCH_JSON_INCLUDE_DIR nlohmann/json.hpp PATH_SUFFIXES include
            HINTS ${_json_prefixes} "${_json_download}/nlohmann_json")
endmacro()

_ftorch_find_json()
if(NOT FTORCH_JSON_INCLUDE_DIR)
  message(STATUS "Fetching the headers of nlohmann_json with pip")
  file(WRITE "${_json_download}.txt" "nlohmann-json==3.12.0 "
       "--hash=sha256:5f6132720fb25d0d70bf0742f8397b49a540dcc193e7312a914f6aa49f054810\n")
  execute_process(COMMAND "${Python_EXECUTABLE}" -m pip install --quiet --no-deps --retries 1
                          --target "${_json_download}" --requirement "${_json_download}.txt")
  _ftorch_find_json()
endif()
if(NOT FTORCH_JSON_INCLUDE_DIR)
  message(FATAL_ERROR "nlohmann_json is missing, and pip could not fetch it. Install it (Debian: "
                      "nlohmann-json3-dev, conda: nlohmann_json), or set FTORCH_JSON_INCLUDE_DIR.")
endif()

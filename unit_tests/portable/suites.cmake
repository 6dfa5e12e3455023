# In a cross build: a stand-in for Criterion, and the suites that need neither the host's tools nor glibc.
add_library(test_runner STATIC ${CMAKE_CURRENT_LIST_DIR}/runner.c)
target_include_directories(test_runner SYSTEM PUBLIC ${CMAKE_CURRENT_LIST_DIR})
set(test_runner test_runner)

set(portable_suites "core/(concurrency|contracts|edit|formats|graph|lower|ops/(flow|math|nn|shape|signal|spatial))"
                    "core/(options|platform|program|recipes|runtime|schedule|tensor)"
                    "backends/cpu/(compute|tuned)" check conformance plugins)
set(unportable_files runtime/subgraphs.c) # reads glibc's heap
if(WIN32)
  target_sources(test_runner PRIVATE ${CMAKE_CURRENT_LIST_DIR}/windows/posix.c)
  target_include_directories(test_runner SYSTEM PUBLIC ${CMAKE_CURRENT_LIST_DIR}/windows)
  list(APPEND unportable_files tuned/threads.c "platform/(draft|machine|pair|system).c") # forks, signals, system calls
elseif(CMAKE_CROSSCOMPILING_EMULATOR MATCHES qemu)
  list(APPEND unportable_files tuned/threads.c) # QEMU 7 aborts when the child of a threaded process starts a thread
else()
  list(APPEND portable_suites core/forks)
endif()

list(JOIN portable_suites "|" portable_suites)
list(JOIN unportable_files "|" unportable_files)
list(FILTER suites INCLUDE REGEX "/unit_tests/(${portable_suites})/CMakeLists.txt")

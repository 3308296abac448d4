# The guest and the runners are inside the program. Only the package puts files outside the prefix.
include(GNUInstallDirs)
set(deploy ${PROJECT_SOURCE_DIR}/deploy)

install(TARGETS sandfleet)
install(PROGRAMS ${PROJECT_SOURCE_DIR}/scripts/install-criu TYPE BIN RENAME sandfleet-install-criu)
install(FILES ${deploy}/linux/sandfleet.service ${deploy}/linux/sandfleet-worker.service
        DESTINATION lib/systemd/system)
install(FILES ${deploy}/linux/sandfleet.sysusers DESTINATION lib/sysusers.d RENAME sandfleet.conf)
install(FILES ${deploy}/linux/sandfleet.toml ${deploy}/linux/sandfleet.apparmor ${deploy}/prometheus/alerts.yml
              ${deploy}/haproxy.cfg
        DESTINATION ${CMAKE_INSTALL_DATADIR}/sandfleet)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs ${PROJECT_SOURCE_DIR}/examples TYPE DOC)
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CHANGELOG.md TYPE DOC)
install(FILES ${deploy}/linux/sandfleet.toml DESTINATION /etc/sandfleet COMPONENT package_only EXCLUDE_FROM_ALL)
install(FILES ${deploy}/linux/sandfleet.needrestart DESTINATION /etc/needrestart/conf.d RENAME sandfleet.conf
        COMPONENT package_only EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB)
set(CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} sandfleet Unspecified / ${PROJECT_BINARY_DIR} sandfleet package_only /)
set(CPACK_MONOLITHIC_INSTALL ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The sandfleet project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "warm, single-use, metered sandboxes for AI agents")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "It runs untrusted code, and records what every sandbox-second cost.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "bubblewrap, ca-certificates, e2fsprogs, python3, sudo, tzdata, xfsprogs")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "buildah, esbuild, nodejs, python3-ipython, python3-matplotlib, python3-numpy, \
python3-pandas, python3-venv, skopeo")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "chromium, git, npm, p11-kit-modules")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${deploy}/debian/*)
include(CPack)

"""Opens a report in headless Chromium, from its file."""

import os
import shutil

import pytest

from support import lab, product

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update",
         "--disable-dev-shm-usage", "--window-size=1400,1000"]


def start(profile_dir):
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not chromium or not driver:
        lab.unavailable("chromium or chromedriver is not installed")
    try:
        from selenium import webdriver
        from selenium.webdriver.chrome.service import Service
    except ImportError:
        lab.unavailable("python3-selenium is not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in FLAGS + [f"--user-data-dir={profile_dir}"] + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    return webdriver.Chrome(service=Service(driver, port=product.free_port()), options=options)


class Page:
    def __init__(self, driver):
        self.driver = driver

    def open(self, path):
        # A whole navigation even to the page that is shown, so nothing of the last test is left.
        self.driver.get("about:blank")
        self.driver.get(path.as_uri())
        assert self.driver.execute_script("return document.readyState") == "complete"

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def all(self, selector, key="textContent"):
        return self.driver.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map((node) => node[arguments[1]])",
            selector, key)

    def titles(self, selector):
        return self.all(selector, "title")

    def click(self, within, title_start):
        [index] = [index for index, title in enumerate(self.titles(f"{within} button"))
                   if title.startswith(title_start)]
        self.driver.execute_script(
            "return document.querySelectorAll(arguments[0])[arguments[1]]", f"{within} button",
            index).click()

    def select(self, name, value):
        self.find(f"#{name} option[value={value}]").click()

    def rows(self, within):
        """Of a table, without its header."""
        return [row.split("\t") for row in self.all(f"{within} tr", "innerText")[1:]]


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    driver = start(tmp_path_factory.mktemp("profile"))
    yield driver
    driver.quit()


@pytest.fixture
def page(chromium):
    """Any script error, and any request that the page's policy refuses, fails the test."""
    yield Page(chromium)
    assert chromium.get_log("browser") == []

"""What the data says about which columns belong together: orders, trees and graphs."""
